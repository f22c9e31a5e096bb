package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/terminal"
	"github.com/sluice/sluice/schemas/failure"
)

func (a *app) dlqCommand() *cobra.Command {
	command := &cobra.Command{Use: "dlq", Short: "Look at dead letters"}
	command.AddCommand(a.dlqListCommand())
	return command
}

type listFlags struct {
	setup
	pickFlags
	limit uint
}

func (a *app) dlqListCommand() *cobra.Command {
	f := listFlags{setup: setup{rehearsal: rehearsal{dryRun: true}, neverCreate: true}}
	command := &cobra.Command{
		Use:   "list CONTRACT",
		Short: "Print open dead letters with their payloads",
		Long:  "Print open dead letters with their payloads. A long payload is cut; --json has it whole.",
		Example: `  sluice dlq list orders.yaml
  sluice dlq list orders.yaml --fingerprint 3fa85f64c2b1 --limit 3`,
		Args:              contractFirst(0),
		ValidArgsFunction: completeContract,
		RunE:              func(command *cobra.Command, args []string) error { return a.dlqList(command, &f, args[0]) },
	}
	f.deployment.register(command)
	f.registerPicks(command)
	command.Flags().UintVar(&f.limit, "limit", 20, "print at most `N`; 0 for all")
	return command
}

var errEnough = errors.New("enough")

// payloadShown is how much of a payload a listing has.
const payloadShown = 300

func (a *app) dlqList(command *cobra.Command, f *listFlags, file string) error {
	c, err := loadContract(command, &f.deployment, file)
	if err != nil {
		return err
	}
	pick, err := f.pick(command)
	if err != nil {
		return err
	}
	return a.withJob(command, c, &f.setup, func(ctx context.Context, j *job.Job) error {
		listed := []jsonLetter{}
		count := uint(0)
		err := j.Stream.EachLetter(ctx, pick, func(l *failure.Letter) error {
			if count++; f.limit > 0 && count > f.limit {
				return errEnough
			}
			if f.json {
				listed = append(listed, jsonLetterOf(l))
				return nil
			}
			_, err := fmt.Fprintf(a.Stdout, "%s  %s  %s\n  %s\n  %s\n", l.ID, l.FailureTime.Format(time.RFC3339), l.Type,
				terminal.Escape(l.Message), terminal.Shorten(terminal.Escape(l.PayloadText()), payloadShown))
			return err
		})
		switch {
		case errors.Is(err, errEnough):
			a.status.Println("There are more; --limit 0 prints all.")
		case err != nil:
			return err
		case count == 0:
			a.status.Println("No open dead letter matches.")
		}
		if f.json {
			return a.printJSON(map[string]any{"dead_letters": listed})
		}
		return nil
	})
}

// jsonLetter is a dead letter under the table's column names.
type jsonLetter struct {
	ID           string            `json:"id"`
	ErrorType    failure.Type      `json:"error_type"`
	ErrorMessage string            `json:"error_message"`
	Payload      string            `json:"payload"`
	FailureTime  time.Time         `json:"failure_time"`
	Errors       []failure.Problem `json:"errors"`
	Fingerprint  string            `json:"fingerprint"`
	Source       string            `json:"source"`
	SourceOffset int64             `json:"source_offset"`
	Attempts     int               `json:"attempts"`
}

func jsonLetterOf(l *failure.Letter) jsonLetter {
	return jsonLetter{l.ID, l.Type, l.Message, l.PayloadText(), l.FailureTime, l.Problems, l.Fingerprint, l.Source, l.SourceOffset, l.Attempts}
}
