package main

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/operators/report"
	"github.com/tipstream/tipstream/state/query"
)

// release is set by the linker in a packaged build.
var release string

// version names the release, or else the commit that Go has recorded.
func version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(release, build.Main.Version, "(devel)")
	}
	return release
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Show the version, and whether this build has SQL",
		Example: "  tipstream version\n  tipstream version --format json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return a.printResult(report.Result{
				Columns: []string{"version", "go", "platform", "sql"},
				Rows:    [][]any{{version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH, query.Available}},
			})
		},
	}
}
