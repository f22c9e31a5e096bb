//go:build integration

package integration

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/sluice/sluice/internal/lake/objects"
)

// tool returns the path of something that `make integration` has installed.
func tool(t *testing.T, path string) string {
	t.Helper()
	if os.Getenv("SLUICE_TOOLS") == "" {
		t.Fatal("SLUICE_TOOLS is not set; run `make integration`")
	}
	return filepath.Join(os.Getenv("SLUICE_TOOLS"), path)
}

// output runs a command to its end, and returns its standard output.
func (s *fixture) output(command *exec.Cmd) string {
	s.Helper()
	var said output
	command.Stderr = &said
	printed, err := command.Output()
	if err != nil {
		s.Fatalf("%q: %v\n%s%s", command.Args, err, printed, &said)
	}
	return string(printed)
}

func (s *fixture) jars(name string) string {
	return strings.TrimSpace(s.output(exec.CommandContext(s.Context(), "servers/jars.sh", name))) + "/*"
}

func (s *fixture) freePort() string {
	probe, err := new(net.ListenConfig).Listen(s.Context(), "tcp", "127.0.0.1:0")
	s.must(err)
	defer probe.Close()
	return fmt.Sprint(probe.Addr().(*net.TCPAddr).Port)
}

// serve starts a server for the rest of the test, and returns its address once it listens.
func (s *fixture) serve(port string, command *exec.Cmd) string {
	s.Helper()
	p := &process{Cmd: command, done: make(chan struct{})}
	p.Stdout, p.Stderr = &p.said, &p.said
	s.must(p.Start())
	go func() {
		_ = p.Wait() // it is killed
		close(p.done)
	}()
	s.Cleanup(p.kill)
	s.eventually(command.Path+" listens", func() bool {
		select {
		case <-p.done:
			s.Fatalf("%q ended:\n%s", command.Args, &p.said)
		default:
		}
		connection, err := new(net.Dialer).DialContext(s.Context(), "tcp", "127.0.0.1:"+port)
		return err == nil && connection.Close() == nil
	})
	return "127.0.0.1:" + port
}

const s3Key, s3Secret = "tester", "for-tests"

// store is an object store with the bucket "lake".
type store struct {
	// root is the bucket's URI, and endpoint the server's URL.
	root, endpoint string
	options        []string
}

func asProperties(options []string) map[string]string {
	properties := map[string]string{}
	for _, option := range options {
		key, value, _ := strings.Cut(option, "=")
		properties[key] = value
	}
	return properties
}

func (s *fixture) startMinIO() store {
	port := s.freePort()
	server := exec.CommandContext(s.Context(), tool(s.T, "conda/bin/minio"), "server", "--address", "127.0.0.1:"+port, "--console-address", "127.0.0.1:"+s.freePort(), s.path("minio"))
	server.Env = []string{"HOME=" + s.dir, "MINIO_ROOT_USER=" + s3Key, "MINIO_ROOT_PASSWORD=" + s3Secret, "MINIO_BROWSER=off", "MINIO_UPDATE=off"}
	at := store{root: "s3://lake", endpoint: "http://" + s.serve(port, server)}
	at.options = []string{"s3.endpoint=" + at.endpoint, "s3.access-key-id=" + s3Key, "s3.secret-access-key=" + s3Secret}
	s.makeBucket(at)
	return at
}

func (s *fixture) makeBucket(at store) {
	config, err := objects.AWSConfig(asProperties(at.options), "s3")
	s.must(err)
	client := s3.NewFromConfig(config, func(o *s3.Options) { o.BaseEndpoint, o.UsePathStyle = &at.endpoint, true })
	s.eventually("the bucket is made", func() bool {
		_, err := client.CreateBucket(s.Context(), &s3.CreateBucketInput{Bucket: new(strings.TrimPrefix(at.root, "s3://"))})
		return err == nil
	})
}

func (s *fixture) startFakeGCS() store {
	port := s.freePort()
	at := store{root: "gs://lake", endpoint: "http://127.0.0.1:" + port}
	s.serve(port, exec.CommandContext(s.Context(), tool(s.T, "gcs/fake-gcs-server"), "-scheme", "http", "-host", "127.0.0.1", "-port", port,
		"-backend", "memory", "-external-url", at.endpoint, "-public-host", "127.0.0.1", "-log-level", "error"))
	request, err := http.NewRequestWithContext(s.Context(), http.MethodPost, at.endpoint+"/storage/v1/b", strings.NewReader(`{"name":"lake"}`))
	s.must(err)
	answer, err := http.DefaultClient.Do(request)
	s.must(err)
	s.must(answer.Body.Close())
	at.options = []string{"gcs.service.host=" + at.endpoint, "gcs.no-auth=true"}
	return at
}

const postgresPassword = "for-tests"

// startPostgreSQL returns the URI, without its password, of a database that is empty.
func (s *fixture) startPostgreSQL() string {
	folder, err := os.MkdirTemp("", "sluice-postgresql-")
	s.must(err)
	s.Cleanup(func() { _ = os.RemoveAll(folder) })
	s.must(os.WriteFile(folder+"/password", []byte(postgresPassword), 0o644))
	program := func(name string, args ...string) *exec.Cmd {
		command := exec.CommandContext(s.Context(), tool(s.T, "postgresql/"+name), args...)
		if command.Dir = folder; os.Geteuid() == 0 { // which PostgreSQL refuses to run as
			const nobody = 65534
			s.must(os.Chown(folder, nobody, nobody))
			command.Path, err = filepath.EvalSymlinks(command.Path)
			s.must(err)
			command.Args[0], command.SysProcAttr = command.Path, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		return command
	}
	s.output(program("initdb", "-D", "data", "-U", "tester", "-A", "scram-sha-256", "--pwfile", "password", "--no-sync", "--no-locale"))
	port := s.freePort()
	address := s.serve(port, program("postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", ""))
	s.eventually("PostgreSQL is ready", func() bool { return program("pg_isready", "-h", "127.0.0.1", "-p", port, "-U", "tester").Run() == nil })
	return "postgresql://tester@" + address + "/postgres"
}

// startREST returns the URL of Iceberg's REST server, which keeps its tables in S3.
func (s *fixture) startREST(at store) string {
	port := s.freePort()
	server := exec.CommandContext(s.Context(), "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", s.jars("rest"),
		"org.eclipse.jetty.xml.XmlConfiguration", "port="+port, "database="+s.path("rest.db"), "warehouse="+at.root+"/rest", "s3="+at.endpoint, "servers/rest.xml")
	server.Env = append(os.Environ(), "AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID="+s3Key, "AWS_SECRET_ACCESS_KEY="+s3Secret)
	return "http://" + s.serve(port, server)
}
