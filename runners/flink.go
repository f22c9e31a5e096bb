package runners

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/beam/sdks/v2/go/container/tools"
	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/runtime/graphx"
	jobpb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/jobmanagement_v1"
	pipepb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/pipeline_v1"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/runners/universal/extworker"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/runners/universal/runnerlib"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/util/grpcx"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/round"
)

// portable submits to a Beam job server, Prism's or Flink's. Beam's own client
// cannot cancel a job or pass Flink's options on, and keeps its settings in globals.
type portable struct {
	// endpoint is empty for a Prism within this process.
	endpoint, name       string
	environment, setting string
	// binary is staged for workers that begin with Beam's boot loader.
	binary string
	// command is set if this process starts the workers.
	command string
	options map[string]any
}

var (
	portableOptions = []string{
		"endpoint", "job_name", "parallelism", "experiments", "environment_type", "environment_config", "worker_binary", "shared_folders",
	}
	flinkOptions = []string{
		"flink_master", "max_parallelism", "number_of_execution_retries", "execution_retry_delay", "max_bundle_time_mills",
		"sdk_worker_parallelism", "environment_cache_millis", "object_reuse", "operator_chaining",
	}
)

func newPortable(runner string, given map[string]string) (round.Runner, error) {
	p := &portable{endpoint: given["endpoint"], name: given["job_name"], options: map[string]any{}}
	known := portableOptions
	if runner == "flink" {
		known, p.endpoint = slices.Concat(known, flinkOptions), cmp.Or(p.endpoint, "localhost:8099")
		// Each step of a round waits for its bundle to end, a second by default. And each core gets a process.
		p.options["max_bundle_time_mills"], p.options["sdk_worker_parallelism"] = "100", "0"
	}
	for key, value := range given {
		if !slices.Contains(known, key) {
			return nil, fault.Usagef("%s has no --runner-option %s; %s", runner, key, hint.For(key, known))
		} else if slices.Contains(flinkOptions, key) {
			p.options[key] = value
		}
	}
	c := &round.Cluster{
		Submitter: p, Local: round.Direct(),
		Parallelism: runtime.GOMAXPROCS(0), Shared: strings.FieldsFunc(given["shared_folders"], isComma),
	}
	if text, isGiven := given["parallelism"]; isGiven {
		if c.Parallelism, _ = strconv.Atoi(text); c.Parallelism < 1 {
			return nil, fault.Usagef("parallelism must be a number above 0")
		}
	}
	p.options["parallelism"], p.options["experiments"] = c.Parallelism, append(strings.FieldsFunc(given["experiments"], isComma),
		"beam_fn_api")
	host, _, err := net.SplitHostPort(cmp.Or(p.endpoint, "localhost:0"))
	if err != nil {
		return nil, fault.Usagef("endpoint must be the HOST:PORT of a Beam job server")
	}
	isHere := (host == "localhost" || net.ParseIP(host).IsLoopback()) && given["flink_master"] == ""
	if err := p.chooseEnvironment(given, isHere); err != nil {
		return nil, err
	}
	c.EndsWithProcess = p.endpoint == "" || p.environment == "LOOPBACK"
	c.IsInProcess = p.environment == "LOOPBACK"
	c.IsRemote = !c.IsInProcess && (!isHere || p.environment != "PROCESS")
	return c, nil
}

func isComma(r rune) bool { return r == ',' }

// chooseEnvironment settles where workers run: by default, in this process
// for its own Prism, as processes beside a job server here, and else in containers.
func (p *portable) chooseEnvironment(given map[string]string, isHere bool) (err error) {
	p.environment, p.setting = strings.ToUpper(given["environment_type"]), given["environment_config"]
	switch {
	case p.environment != "":
	case p.endpoint == "":
		p.environment = "LOOPBACK"
	case isHere:
		p.environment = "PROCESS"
	default:
		p.environment = "DOCKER"
	}
	switch p.environment {
	case "LOOPBACK":
	case "DOCKER":
		p.setting = cmp.Or(p.setting, core.DefaultDockerImage)
		p.binary, err = workerBinary(given["worker_binary"])
	case "EXTERNAL":
		p.setting = cmp.Or(p.setting, "localhost:50000")
		p.binary, err = workerBinary(given["worker_binary"])
	case "PROCESS":
		if strings.HasPrefix(p.setting, "{") { // Beam's form, which names its boot loader
			p.binary, err = workerBinary(given["worker_binary"])
			return err
		}
		if p.setting == "" {
			if p.setting, err = os.Executable(); err != nil {
				return err
			}
		}
		if _, err := exec.LookPath(p.setting); isHere && err != nil {
			return fault.Usagef("environment_config must be the workers' program: %w", err)
		}
		if p.endpoint == "" {
			p.command = p.setting
		}
		text, _ := json.Marshal(map[string]any{"command": p.setting, "env": map[string]string{versionVariable: Version}})
		p.setting = string(text)
	default:
		return fault.Usagef("unknown environment_type; %s", hint.For(p.environment, []string{"PROCESS", "DOCKER", "EXTERNAL", "LOOPBACK"}))
	}
	return err
}

// portableJob may hold a pool of workers until its Wait returns.
type portableJob struct {
	id, endpoint string
	pool         interface {
		EnvironmentConfig(context.Context) string
		Stop(context.Context) error
	}
	died <-chan error
}

func (p *portable) Submit(ctx context.Context, name string, pipeline *beam.Pipeline) (_ round.Job, err error) {
	job := &portableJob{endpoint: p.endpoint}
	if job.endpoint == "" {
		if job.endpoint, err = OwnPrism(); err != nil {
			return nil, err
		}
	}
	urn, setting := "beam:env:"+strings.ToLower(p.environment)+":v1", p.setting
	if p.environment == "LOOPBACK" {
		job.pool, err = extworker.StartLoopback(ctx, 0)
	} else if p.command != "" {
		var pool *processPool
		if pool, err = startProcessPool(ctx, p.command); err == nil {
			job.pool, job.died = pool, pool.died
		}
	}
	if err != nil {
		return nil, err
	} else if job.pool != nil {
		urn, setting = "beam:env:external:v1", job.pool.EnvironmentConfig(ctx)
	}
	model, err := p.model(ctx, pipeline, urn, setting)
	if err != nil {
		err = fault.Usagef("cannot make the job: %w", err)
	} else {
		err = job.call(ctx, func(client jobpb.JobServiceClient) (err error) {
			job.id, err = p.send(ctx, client, cmp.Or(p.name, uniqueName(name)), model)
			return err
		})
	}
	if err != nil {
		job.stopPool(ctx)
		return nil, err
	}
	return job, nil
}

func (p *portable) model(ctx context.Context, pipeline *beam.Pipeline, urn, setting string) (*pipepb.Pipeline, error) {
	edges, _, err := pipeline.Build()
	if err != nil {
		return nil, err
	}
	environment, err := graphx.CreateEnvironment(ctx, urn, func(context.Context) string { return setting })
	if err != nil {
		return nil, err
	}
	if p.binary == "" {
		environment.Dependencies = nil
	}
	model, err := graphx.Marshal(edges, &graphx.Options{Environment: environment})
	if err == nil && p.binary != "" {
		err = runnerlib.UpdateGoEnvironmentWorker(p.binary, model)
	}
	return model, err
}

func (p *portable) send(ctx context.Context, client jobpb.JobServiceClient, name string, model *pipepb.Pipeline) (string, error) {
	plain, named := maps.Clone(p.options), map[string]any{}
	plain["job_name"], plain["app_name"], plain["go_options"] = name, name, map[string]any{"options": remoteLogging}
	if isUnbounded(model) {
		// Flink sees that for itself, but only with this option does it end bundles on time.
		plain["streaming"] = true
		// A job ends with its planner only if its first step has shut down, after which it cannot checkpoint.
		// The ledger is its state, so it need not; an endless interval overrides the cluster's, and keeps restarts on.
		plain["shutdown_sources_after_idle_ms"], plain["checkpointing_interval"] = "0", strconv.FormatInt(1<<60, 10)
	}
	for key, value := range plain {
		named["beam:option:"+key+":v1"] = value
	}
	options, err := tools.OptionsToProto(named)
	if err != nil {
		return "", err
	}
	prepared, err := client.Prepare(ctx, &jobpb.PrepareJobRequest{Pipeline: model, PipelineOptions: options, JobName: name})
	if err != nil {
		return "", fmt.Errorf("the job server refused the job: %w", err)
	}
	id := prepared.GetPreparationId()
	token, err := runnerlib.Stage(ctx, id, prepared.GetArtifactStagingEndpoint().GetUrl(), p.binary, prepared.GetStagingSessionToken())
	if err != nil {
		return "", fmt.Errorf("cannot stage the worker: %w", err)
	}
	return runnerlib.Submit(ctx, client, id, token)
}

func isUnbounded(model *pipepb.Pipeline) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(model.GetComponents().GetPcollections())), func(c *pipepb.PCollection) bool {
		return c.GetIsBounded() == pipepb.IsBounded_UNBOUNDED
	})
}

func (j *portableJob) call(ctx context.Context, use func(jobpb.JobServiceClient) error) error {
	connection, err := grpcx.Dial(ctx, j.endpoint, 5*time.Second)
	if err != nil {
		return fmt.Errorf("no Beam job server answers at %s; start one, or give --runner-option endpoint=HOST:PORT", j.endpoint)
	}
	defer connection.Close()
	return use(jobpb.NewJobServiceClient(connection))
}

func (j *portableJob) ID() string { return j.id }

func (j *portableJob) Wait(ctx context.Context) error {
	defer j.stopPool(ctx)
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- j.watch(waiting) }()
	select {
	case err := <-ended:
		return err
	case err := <-j.died:
		_ = j.Cancel(ctx) // without its worker it does nothing in any case
		return round.FailedJob(j.id, err.Error())
	}
}

func (j *portableJob) watch(ctx context.Context) error {
	return j.call(ctx, func(client jobpb.JobServiceClient) error {
		waitErr := runnerlib.WaitForCompletion(ctx, client, j.id)
		state, err := client.GetState(ctx, &jobpb.GetJobStateRequest{JobId: j.id})
		switch state.GetState() {
		case jobpb.JobState_DONE:
			return nil
		case jobpb.JobState_CANCELLED:
			return round.CancelledJob(j.id)
		case jobpb.JobState_FAILED:
			_, why, _ := strings.Cut(fmt.Sprint(waitErr), "failed:\n")
			return round.FailedJob(j.id, fmt.Sprintf("%.500s", strings.Join(strings.Fields(why), " ")))
		default:
			return fmt.Errorf("lost sight of the job %s: %w", j.id, cmp.Or(err, waitErr, os.ErrDeadlineExceeded))
		}
	})
}

func (j *portableJob) Cancel(ctx context.Context) error {
	return j.call(ctx, func(client jobpb.JobServiceClient) error {
		_, err := client.Cancel(ctx, &jobpb.CancelJobRequest{JobId: j.id})
		return err
	})
}

func (j *portableJob) stopPool(ctx context.Context) {
	if j.pool != nil {
		_ = j.pool.Stop(ctx) // it never fails
	}
}
