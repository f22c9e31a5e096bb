package runners

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	beamdataflow "github.com/apache/beam/sdks/v2/go/pkg/beam/runners/dataflow"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/runners/dataflow/dataflowlib"
	api "google.golang.org/api/dataflow/v1b3"
	"google.golang.org/api/googleapi"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/round"
)

// dataflow submits through Beam, which takes its options as the process's flags.
type dataflow struct{ options map[string]string }

// coresPerMachine is right for Dataflow's default streaming machine, and near enough for others.
const coresPerMachine = 4

func newDataflow(given map[string]string) (_ round.Runner, err error) {
	shared := strings.FieldsFunc(given["shared_folders"], isComma)
	delete(given, "shared_folders")
	given["region"] = cmp.Or(given["region"], os.Getenv("CLOUDSDK_COMPUTE_REGION"))
	if given["project"] == "" || given["region"] == "" || !strings.HasPrefix(given["staging_location"], "gs://") {
		return nil, fault.Usagef("Dataflow needs --runner-option project=ID, region=REGION and staging_location=gs://BUCKET/FOLDER")
	}
	if given["worker_binary"], err = workerBinary(given["worker_binary"]); err != nil {
		return nil, err
	}
	given["async"] = "true" // the waiting is done here, where it can be interrupted and outlasts an outage
	var known []string
	flag.VisitAll(func(f *flag.Flag) { known = append(known, f.Name) })
	for key, value := range given {
		if key == "dry_run" || key == "template_location" || key == "environment_type" {
			return nil, fault.Usagef("sluice cannot use Dataflow's option %s, since it plans each job and submits it itself", key)
		} else if flag.Lookup(key) == nil {
			return nil, fault.Usagef("dataflow has no --runner-option %s; %s", key, hint.For(key, known))
		} else if err := flag.Set(key, value); err != nil {
			return nil, fault.Usagef("cannot use --runner-option %s: %w", key, err)
		}
	}
	machines, _ := strconv.Atoi(cmp.Or(given["max_num_workers"], given["num_workers"]))
	workers, _ := strconv.Atoi(given["parallelism"])
	return &round.Cluster{Submitter: dataflow{given}, Local: round.Direct(), Parallelism: max(1,
		cmp.Or(workers, coresPerMachine*max(machines, 1))), IsRemote: true, Shared: shared}, nil
}

type dataflowJob struct {
	jobs                *api.ProjectsLocationsJobsService
	project, region, id string
}

func (d dataflow) Submit(ctx context.Context, name string, pipeline *beam.Pipeline) (round.Job, error) {
	client, err := dataflowlib.NewClient(context.WithoutCancel(ctx), d.options["dataflow_endpoint"])
	if err != nil {
		return nil, fault.Usagef("cannot use the credentials for Google Cloud: %w", err)
	}
	job := &dataflowJob{jobs: client.Projects.Locations.Jobs, project: d.options["project"], region: d.options["region"]}
	name = cmp.Or(d.options["job_name"], uniqueName(name))
	// Beam would take a running job of that name for this one, though it has another contract.
	if running, err := dataflowlib.GetRunningJobByName(client, job.project, job.region, name); err == nil && d.options["update"] != "true" {
		return nil, fault.Permanentf("the job %s is still running as %s; cancel it, or choose another job_name", running.Id, name)
	}
	if err := flag.Set("job_name", name); err != nil {
		return nil, err
	}
	result, err := beamdataflow.Execute(ctx, pipeline)
	if err != nil {
		return nil, fmt.Errorf("cannot submit to Dataflow: %w", permanentIfRefused(err))
	}
	job.id = result.JobID()
	return job, nil
}

func permanentIfRefused(err error) error {
	if answer, ok := errors.AsType[*googleapi.Error](err); ok && answer.Code/100 == 4 && answer.Code != 408 && answer.Code != 429 {
		return fault.Permanentf("%w", err)
	}
	return err
}

func (j *dataflowJob) ID() string { return j.id }

func (j *dataflowJob) Wait(ctx context.Context) error {
	for pause := time.Second / 2; ; pause = min(2*pause, 15*time.Second) {
		var now *api.Job
		err := fault.Retry(ctx, fault.Forever, func() (err error) {
			now, err = j.jobs.Get(j.project, j.region, j.id).Context(ctx).Do()
			return permanentIfRefused(err)
		})
		if err != nil {
			return err
		}
		switch now.CurrentState {
		case "JOB_STATE_DONE":
			return nil
		case "JOB_STATE_FAILED":
			return round.FailedJob(j.id, j.lastError(ctx))
		case "JOB_STATE_CANCELLED", "JOB_STATE_DRAINED", "JOB_STATE_UPDATED":
			return round.CancelledJob(j.id)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (j *dataflowJob) lastError(ctx context.Context) string {
	listed, err := j.jobs.Messages.List(j.project, j.region, j.id).MinimumImportance("JOB_MESSAGE_ERROR").Context(ctx).Do()
	if err != nil || len(listed.JobMessages) == 0 {
		return "see its log in the Cloud console"
	}
	return fmt.Sprintf("%.500s", listed.JobMessages[len(listed.JobMessages)-1].MessageText)
}

func (j *dataflowJob) Cancel(ctx context.Context) error {
	_, err := j.jobs.Update(j.project, j.region, j.id, &api.Job{RequestedState: "JOB_STATE_CANCELLED"}).Context(ctx).Do()
	return err
}
