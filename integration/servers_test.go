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

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/lake/objects"
)

// outputOf runs a command to its end, and returns its standard output.
func outputOf(s *harness.Fixture, command *exec.Cmd) string {
	s.Helper()
	var said harness.Output
	command.Stderr = &said
	printed, err := command.Output()
	if err != nil {
		s.Fatalf("%q: %v\n%s%s", command.Args, err, printed, &said)
	}
	return string(printed)
}

func jars(s *harness.Fixture, name string) string {
	return strings.TrimSpace(outputOf(s, exec.CommandContext(s.Context(), "servers/jars.sh", name))) + "/*"
}

func freePort(s *harness.Fixture) string {
	probe, err := new(net.ListenConfig).Listen(s.Context(), "tcp", "127.0.0.1:0")
	s.Must(err)
	defer probe.Close()
	return fmt.Sprint(probe.Addr().(*net.TCPAddr).Port)
}

// serve starts a server for the rest of the test, and returns its address once it listens.
func serve(s *harness.Fixture, port string, command *exec.Cmd) string {
	s.Helper()
	p := &harness.Process{Cmd: command, Done: make(chan struct{})}
	p.Stdout, p.Stderr = &p.Said, &p.Said
	s.Must(p.Start())
	go func() {
		_ = p.Wait() // it is killed
		close(p.Done)
	}()
	s.Cleanup(p.Kill)
	s.Eventually(command.Path+" listens", func() bool {
		select {
		case <-p.Done:
			s.Fatalf("%q ended:\n%s", command.Args, &p.Said)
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

func startMinIO(s *harness.Fixture) store {
	port := freePort(s)
	server := exec.CommandContext(s.Context(), harness.Tool(s.T, "conda/bin/minio"), "server",
		"--address", "127.0.0.1:"+port, "--console-address", "127.0.0.1:"+freePort(s), s.Path("minio"))
	server.Env = []string{
		"HOME=" + s.Dir, "MINIO_ROOT_USER=" + s3Key, "MINIO_ROOT_PASSWORD=" + s3Secret, "MINIO_BROWSER=off", "MINIO_UPDATE=off",
	}
	at := store{root: "s3://lake", endpoint: "http://" + serve(s, port, server)}
	at.options = []string{"s3.endpoint=" + at.endpoint, "s3.access-key-id=" + s3Key, "s3.secret-access-key=" + s3Secret}
	makeBucket(s, at)
	return at
}

func makeBucket(s *harness.Fixture, at store) {
	config, err := objects.AWSConfig(asProperties(at.options), "s3")
	s.Must(err)
	client := s3.NewFromConfig(config, func(o *s3.Options) { o.BaseEndpoint, o.UsePathStyle = &at.endpoint, true })
	s.Eventually("the bucket is made", func() bool {
		_, err := client.CreateBucket(s.Context(), &s3.CreateBucketInput{Bucket: new(strings.TrimPrefix(at.root, "s3://"))})
		return err == nil
	})
}

func startFakeGCS(s *harness.Fixture) store {
	port := freePort(s)
	at := store{root: "gs://lake", endpoint: "http://127.0.0.1:" + port}
	serve(s, port, exec.CommandContext(s.Context(), harness.Tool(s.T,
		"gcs/fake-gcs-server"), "-scheme", "http", "-host", "127.0.0.1", "-port", port,
		"-backend", "memory", "-external-url", at.endpoint, "-public-host", "127.0.0.1", "-log-level", "error"))
	request, err := http.NewRequestWithContext(s.Context(), http.MethodPost,
		at.endpoint+"/storage/v1/b", strings.NewReader(`{"name":"lake"}`))
	s.Must(err)
	answer, err := http.DefaultClient.Do(request)
	s.Must(err)
	s.Must(answer.Body.Close())
	at.options = []string{"gcs.service.host=" + at.endpoint, "gcs.no-auth=true"}
	return at
}

const postgresPassword = "for-tests"

// startPostgreSQL returns the URI, without its password, of a database that is empty.
func startPostgreSQL(s *harness.Fixture, settings ...string) string {
	folder, err := os.MkdirTemp("", "sluice-postgresql-")
	s.Must(err)
	s.Cleanup(func() { _ = os.RemoveAll(folder) })
	s.Must(os.WriteFile(folder+"/password", []byte(postgresPassword), 0o644))
	program := func(name string, args ...string) *exec.Cmd {
		command := exec.CommandContext(s.Context(), harness.Tool(s.T, "postgresql/"+name), args...)
		command.Dir = folder
		if os.Geteuid() == 0 { // which PostgreSQL refuses to run as
			const nobody = 65534
			s.Must(os.Chown(folder, nobody, nobody))
			command.Path, err = filepath.EvalSymlinks(command.Path)
			s.Must(err)
			command.Args[0], command.SysProcAttr = command.Path, &syscall.SysProcAttr{
				Credential: &syscall.Credential{Uid: nobody, Gid: nobody},
			}
		}
		return command
	}
	outputOf(s, program("initdb", "-D", "data", "-U", "tester", "-A", "scram-sha-256",
		"--pwfile", "password", "--no-sync", "--no-locale", "-E", "UTF8"))
	port := freePort(s)
	address := serve(s, port, program("postgres", append(settings, "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "")...))
	s.Eventually("PostgreSQL is ready", func() bool {
		return program("pg_isready", "-h", "127.0.0.1", "-p", port, "-U", "tester").Run() == nil
	})
	return "postgresql://tester@" + address + "/postgres"
}

// startREST returns the URL of Iceberg's REST server, which keeps its tables in S3.
func startREST(s *harness.Fixture, at store) string {
	port := freePort(s)
	server := exec.CommandContext(s.Context(), "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", jars(
		s, "rest"),
		"org.eclipse.jetty.xml.XmlConfiguration", "port="+port, "database="+s.Path("rest.db"),
		"warehouse="+at.root+"/rest", "s3="+at.endpoint, "servers/rest.xml")
	server.Env = append(os.Environ(), "AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID="+s3Key, "AWS_SECRET_ACCESS_KEY="+s3Secret)
	return "http://" + serve(s, port, server)
}
