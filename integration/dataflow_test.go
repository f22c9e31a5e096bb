//go:build integration

package integration

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/container/tools"
	jobpb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/jobmanagement_v1"
	pipepb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/pipeline_v1"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/util/grpcx"
	api "google.golang.org/api/dataflow/v1b3"
	"google.golang.org/protobuf/proto"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/lake/objects"
	"github.com/sluice/sluice/runners"
)

// dataflowStandIn answers as Dataflow's API does. It runs each job from what was staged, on Prism.
type dataflowStandIn struct {
	*harness.Fixture
	gcs   *objects.Store
	prism jobpb.JobServiceClient

	mu        sync.Mutex
	jobs      []*api.Job
	cancelled []string
	// fate, if set, is the state of the next job, which is not run.
	fate string
}

const jobsRoute = "/v1b3/projects/shop/locations/europe-west1/jobs"

func (d *dataflowStandIn) routes() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("POST /token", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token":"granted","token_type":"bearer","expires_in":600}`)
	})
	for pattern, answer := range map[string]func(*http.Request) any{
		"POST " + jobsRoute: d.create,
		"GET " + jobsRoute: func(*http.Request) any {
			return api.ListJobsResponse{Jobs: slices.DeleteFunc(slices.Clone(d.jobs), hasEnded)}
		},
		"GET " + jobsRoute + "/{id}": func(r *http.Request) any { return d.get(r.PathValue("id")) },
		"PUT " + jobsRoute + "/{id}": func(r *http.Request) any {
			var change api.Job
			d.Must(json.NewDecoder(r.Body).Decode(&change))
			if !strings.HasPrefix(r.PathValue("id"), "job-") { // one that Prism runs may end between two looks at it, and be cancelled too
				d.cancelled = append(d.cancelled, change.RequestedState)
			}
			return change
		},
		"GET " + jobsRoute + "/{id}/messages": func(*http.Request) any {
			return api.ListJobMessagesResponse{JobMessages: []*api.JobMessage{{MessageText: "no quota"}}}
		},
	} {
		routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			d.mu.Lock()
			defer d.mu.Unlock()
			if !hasToken(r) {
				d.Errorf("%s came without a token", r.URL)
			}
			_ = json.NewEncoder(w).Encode(answer(r)) // the client may have been killed
		})
	}
	return routes
}

func hasEnded(job *api.Job) bool { return job.CurrentState != "JOB_STATE_RUNNING" }

func (d *dataflowStandIn) get(id string) *api.Job {
	job := d.jobs[slices.IndexFunc(d.jobs, func(job *api.Job) bool { return job.Id == id })]
	if state, err := d.prism.GetState(d.Context(), &jobpb.GetJobStateRequest{JobId: id}); err == nil &&
		state.GetState() == jobpb.JobState_DONE {
		job.CurrentState = "JOB_STATE_DONE"
	}
	return job
}

func (d *dataflowStandIn) staged(uri string) []byte {
	in, err := d.gcs.Open(uri)
	d.Must(err)
	defer in.Close()
	content, err := io.ReadAll(in)
	d.Must(err)
	return content
}

// jobName is the form that the reference of the Job resource gives.
var jobName = regexp.MustCompile(`^[a-z]([-a-z0-9]*[a-z0-9])?$`)

func (d *dataflowStandIn) create(r *http.Request) any {
	var job api.Job
	strict := json.NewDecoder(r.Body)
	strict.DisallowUnknownFields()
	d.Must(strict.Decode(&job))
	pool := job.Environment.WorkerPools[0]
	if !jobName.MatchString(job.Name) || job.ProjectId != "shop" || pool.Kind != "harness" ||
		pool.SdkHarnessContainerImages[0].ContainerImage != "sluice-worker" ||
		!slices.Contains(job.Environment.Experiments, "use_runner_v2") ||
		!strings.HasPrefix(job.Environment.TempStoragePrefix, "gs://lake/staging") {
		d.Errorf("Dataflow would not run %+v in %+v on %+v", job, job.Environment, pool)
	}
	job.Id, job.CurrentState, d.fate = fmt.Sprint("unrun-", len(d.jobs)), d.fate, ""
	if job.CurrentState == "" {
		job.Id, job.CurrentState = d.run(&job), "JOB_STATE_RUNNING"
	}
	d.jobs = append(d.jobs, &job)
	return job
}

func (d *dataflowStandIn) run(job *api.Job) (id string) {
	var settings struct{ Options struct{ PipelineURL string } }
	d.Must(json.Unmarshal(job.Environment.SdkPipelineOptions, &settings))
	var model pipepb.Pipeline
	d.Must(proto.Unmarshal(d.staged(settings.Options.PipelineURL), &model))
	if strings.Contains(model.String()+string(job.Environment.SdkPipelineOptions), postgresPassword) {
		d.Error("the job has the catalog's password")
	}
	environment := model.GetComponents().GetEnvironments()["go"]
	var artifact pipepb.ArtifactUrlPayload
	d.Must(proto.Unmarshal(environment.GetDependencies()[0].GetTypePayload(), &artifact))
	binary, worker := d.staged(artifact.GetUrl()), d.Path("worker"+rand.Text())
	if fmt.Sprintf("%x", sha256.Sum256(binary)) != artifact.GetSha256() ||
		job.Environment.WorkerPools[0].Packages[0].Location != artifact.GetUrl() {
		d.Error("the job does not name the binary that was staged")
	}
	d.Must(os.WriteFile(worker, binary, 0o755))
	d.Must(d.gcs.Remove(artifact.GetUrl()))
	payload, err := proto.Marshal(&pipepb.ProcessPayload{Command: worker})
	d.Must(err)
	environment.Urn, environment.Payload, environment.Dependencies = "beam:env:process:v1", payload, nil
	options, err := tools.OptionsToProto(map[string]any{})
	d.Must(err)
	prepared, err := d.prism.Prepare(d.Context(), &jobpb.PrepareJobRequest{Pipeline: &model, PipelineOptions: options, JobName: job.Name})
	d.Must(err)
	started, err := d.prism.Run(d.Context(), &jobpb.RunJobRequest{PreparationId: prepared.GetPreparationId()})
	d.Must(err)
	return started.GetJobId()
}

func (d *dataflowStandIn) next(fate string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fate = fate
}

func (d *dataflowStandIn) types() (types []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, job := range d.jobs {
		types = append(types, strings.TrimPrefix(job.Type, "JOB_TYPE_"))
	}
	return append(types, d.cancelled...)
}

// serviceAccount returns a key whose tokens come from a server.
func serviceAccount(s *harness.Fixture, server string) string {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	s.Must(err)
	text, err := json.Marshal(map[string]string{
		"type": "service_account", "project_id": "shop", "client_email": "tester@shop.invalid", "token_uri": server + "/token",
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	s.Must(err)
	return s.Write("account.json", string(text))
}

func TestWithDataflowsStandIn(t *testing.T) {
	s := harness.NewFixture(t)
	at, d := startFakeGCS(s), &dataflowStandIn{Fixture: s}
	endpoint, err := runners.OwnPrism()
	s.Must(err)
	connection, err := grpcx.Dial(t.Context(), endpoint, time.Minute)
	s.Must(err)
	defer connection.Close()
	d.prism = jobpb.NewJobServiceClient(connection)
	d.gcs, err = objects.At(at.root, asProperties(at.options))
	s.Must(err)
	server := httptest.NewServer(d.routes())
	defer server.Close()
	t.Setenv("STORAGE_EMULATOR_HOST", at.endpoint)
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", serviceAccount(s, server.URL))

	// Workers find the catalog's password in the bucket.
	database := strings.Replace(startPostgreSQL(s), "tester", "tester:"+postgresPassword, 1)
	s.UseCatalog(database, "gs://lake/tables", "name=prod")
	s.Must(d.gcs.WriteFile("gs://lake/catalogs.yaml",
		fmt.Appendf(nil, "catalog: {prod: {uri: %q, warehouse: gs://lake/tables}}", database)))
	s.Deployment = []string{"--catalog", "prod", "--catalog-config", "gs://lake/catalogs.yaml", "--runner", "dataflow"}
	for _, option := range []string{
		"project=shop", "region=europe-west1",
		"staging_location=gs://lake/staging", "sdk_container_image=sluice-worker", "dataflow_endpoint=" + server.URL + "/",
	} {
		s.Deployment = append(s.Deployment, "--runner-option", option)
	}
	// Beam keeps Dataflow's options in the process's flags, so each command has a process.
	says := func(code int, text, command string, args ...string) {
		t.Helper()
		p := s.Start(command, args...)
		s.Exits(p, code)
		if !strings.Contains(p.Said.String(), text) {
			t.Fatalf("it did not say %q:\n%s", text, &p.Said)
		}
	}
	put := func(from, to int) {
		s.Must(d.gcs.WriteFile(fmt.Sprint("gs://lake/in/", from), []byte(harness.Orders(from, to))))
	}
	hasFacts := func(n int) func() bool { return func() bool { return len(s.Lines("facts")) == n } }

	says(2, "workers on other machines cannot reach", "ingest", s.Write("in", ""))
	put(0, 10)
	d.next("JOB_STATE_FAILED")
	says(1, "failed: no quota", "ingest", "gs://lake/in", "--retry-for", "0s")
	says(0, "Ingested 10 events", "ingest", "gs://lake/in")
	put(10, 20)
	says(0, "Submitted job-", "ingest", "gs://lake/in", "--detach")
	s.Eventually("the detached job has landed", hasFacts(18))
	put(20, 30)
	follower := s.Start("ingest", "gs://lake/in", "--follow", "--commit-every", "200ms")
	s.Eventually("the streaming job has landed", hasFacts(27))
	s.Stops(follower, "Ingested 10 events")

	d.next("JOB_STATE_RUNNING")
	stuck := s.Start("replay", "--runner-option", "job_name=mine")
	s.Eventually("the job is submitted", func() bool { return strings.Contains(stuck.Said.String(), "waiting for the job") })
	says(1, "is still running as mine", "replay", "--runner-option", "job_name=mine")
	s.Must(stuck.Process.Signal(syscall.SIGINT))
	s.Exits(stuck, 1)
	says(0, "3  recovered", "replay", "--all", "--jq", harness.AddUser)
	s.HoldsOrders(30, true)
	if got, want := d.types(), []string{
		"BATCH", "BATCH", "BATCH", "STREAMING", "BATCH", "BATCH", "JOB_STATE_CANCELLED",
	}; !slices.Equal(got, want) {
		t.Errorf("the service got %q, not %q", got, want)
	}
}
