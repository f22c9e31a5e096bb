package runners

import (
	"crypto/rand"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"

	"github.com/sluice/sluice/internal/base/fault"
)

var notInJobName = regexp.MustCompile(`[^a-z0-9]+`)

// uniqueName makes a name that every runner takes.
func uniqueName(stem string) string {
	return notInJobName.ReplaceAllString(strings.ToLower(fmt.Sprintf("sluice-%.40s-%s", stem, rand.Text()[:6])), "-")
}

// workerBinary returns what to stage for a container of Beam's, which runs Linux.
func workerBinary(given string) (string, error) {
	if given != "" {
		if _, err := os.Stat(given); err != nil {
			return "", fault.Usagef("cannot use worker_binary: %w", err)
		}
		return given, nil
	}
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		return "", fault.Usagef("workers cannot run this build for %s/%s; give --runner-option worker_binary=PATH, the same version built for them",
			runtime.GOOS, runtime.GOARCH)
	}
	return os.Executable()
}
