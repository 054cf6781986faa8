package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/state/query"
)

var (
	shellBlock = regexp.MustCompile("(?s)(<!-- online -->\n)?```sh\n(.*?)```")
	comment    = regexp.MustCompile(` +# .*`)
	// serves matches the commands that go on until Ctrl-C.
	serves = regexp.MustCompile(`^tipstream (demo|run)( --[a-z]+ \S+)*$`)
)

// openManual returns a page, and readies the shell for its commands.
func (s *shell) openManual(page string) string {
	for _, program := range []string{"bash", "curl"} {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") == "" || !query.Available {
			s.t.Skip("the manual needs bash, curl and a build with SQL")
		}
	}
	text, err := os.ReadFile(filepath.Join(fixture.Root(), page))
	require.NoError(s.t, err)
	self, err := os.Executable()
	require.NoError(s.t, err)
	bin := s.t.TempDir()
	require.NoError(s.t, os.Symlink(self, filepath.Join(bin, "tipstream")))
	s.env = append(s.env, "PATH="+bin+":"+os.Getenv("PATH"), "TIPSTREAM_DATA=tipstream-data")
	return string(text)
}

// followBackupSteps runs the commands under one heading of the page on back-ups.
func (s *shell) followBackupSteps(heading string) (output string) {
	s.t.Helper()
	_, section, _ := strings.Cut(s.openManual(backupPage), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	blocks := shellBlock.FindAllStringSubmatch(section, -1)
	require.NotEmpty(s.t, blocks, "%s has no commands under %q", backupPage, heading)
	for _, block := range blocks {
		output += s.ends(0, s.launch("", "bash", "-euo", "pipefail", "-c", block[2])).stdout.String()
	}
	return output
}

// follow runs the commands of a page, but for those that are marked as online and
// those of the Go tool. Only the ports differ from what a reader gets.
func (s *shell) follow(page string) (output string) {
	var server *process
	for _, block := range shellBlock.FindAllStringSubmatch(s.openManual(page), -1) {
		for line := range strings.Lines(strings.ReplaceAll(block[2], "\\\n", "")) {
			line = strings.Replace(strings.TrimSpace(comment.ReplaceAllString(line, "")), "go run ./cmd/tipstream", "tipstream", 1)
			switch {
			case block[1] != "" || strings.HasPrefix(line, "go "):
			case serves.MatchString(line):
				server = s.serve(strings.Fields(line)[1:]...)
				if line == "tipstream demo" {
					testbed.Eventually(s.t, "a prediction", func() bool { return server.stdout.String() != "" })
					s.interrupt(0, server)
				}
			default:
				if strings.Contains(line, defaultHTTP) {
					line = strings.ReplaceAll(line, "http://"+defaultHTTP, server.dashboard())
				}
				output += s.ends(0, s.launch("", "bash", "-eo", "pipefail", "-c", line)).stdout.String()
			}
		}
	}
	return output
}

func TestREADME(t *testing.T) {
	s := newShell(t)
	s.follow("README.md")
	require.Equal(t, 100_000, strings.Count(s.read("predictions.jsonl"), "\n"))
}

func TestWalkThrough(t *testing.T) {
	s := newShell(t)
	// These stand in for the downloads.
	require.NoError(t, os.CopyFS(s.path("reference"), os.DirFS(fixture.Reference(t))))
	s.ok("generate", "--rides=3000", "--out=.")
	s.ok("convert", "trip_data.csv", "trip_fare.csv", "--out=yellow_tripdata_2025-01.parquet")

	output := s.follow("docs/walkthrough.md")
	require.Contains(t, output, `"borough":"Manhattan"`)
	require.Regexp(t, `"medallion":"7A21".*"settled":false.*"model":"january"`, output)
	require.Regexp(t, `"medallion":"7A21".*"settled":true.*"tip_class":1`, output)
	require.Regexp(t, `"id":null.*"model":"january"`, output)
}
