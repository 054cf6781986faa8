// Command tipstream joins taxi trips with their fares, and predicts their tips.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second Ctrl-C ends the process at once.
	os.Exit(execute(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// Exit codes.
const (
	exitFailure = 1
	exitUsage   = 2
)

// usageError is a mistake in the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func execute(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, progress: newProgress(stderr)}
	understood := false
	root := &cobra.Command{
		Use:   "tipstream",
		Short: "Join taxi trips with their fares, and predict their tips",
		Long: `tipstream reads taxi trips and fares from Kafka, joins them, scores each ride and
publishes the predicted tip on NATS. Given no brokers, it runs its own.

Every flag can also be set in the environment: --kafka-listen as TIPSTREAM_KAFKA_LISTEN.`,
		Example: `  tipstream demo
  tipstream run trip_data_1.csv trip_fare_1.csv --out predictions.jsonl`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := a.prepare(cmd)
			understood = err == nil
			return err
		},
	}
	a.addSharedFlags(root.PersistentFlags())
	root.AddCommand(
		a.demoCommand(), a.runCommand(), a.replayCommand(), a.publishCommand(), a.subscribeCommand(), a.statusCommand(),
		a.rideCommand(), a.rejectsCommand(), a.reportCommand(), a.queryCommand(), a.sampleCommand(), a.referenceCommand(),
		a.scoreCommand(), a.convertCommand(), a.generateCommand(), a.trainCommand(), a.modelCommand(), a.versionCommand(),
		a.inspectCommand(), a.pipelineCommand(), a.forgetCommand(),
	)
	root.SetOut(stdout)
	root.SetErr(stderr)
	addCompletion(root)
	root.SetArgs(allowBareLake(args))

	cmd, err := root.ExecuteContextC(ctx)
	a.progress.clear()
	if err == nil {
		return 0
	}
	if a.log == nil { // A mistake in the flags ends the command before it is prepared.
		a.openLog()
	}
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))) {
		err = errors.New("interrupted")
	}
	lines := []string{"tipstream: " + err.Error()}
	if _, ok := errors.AsType[multiline](err); ok {
		lines = strings.Split(lines[0], "\n")
	}
	for _, line := range lines {
		a.say(slog.LevelError, line)
	}
	if _, misused := errors.AsType[usageError](err); misused || !understood {
		a.notef("See %q.", cmd.CommandPath()+" --help")
		return exitUsage
	}
	return exitFailure
}
