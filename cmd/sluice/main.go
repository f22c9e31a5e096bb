// Command sluice lands raw event streams in Apache Iceberg, exactly once.
package main

import (
	"os"

	"github.com/sluice/sluice/internal/cli"
	"github.com/sluice/sluice/internal/cli/startup"
)

func main() {
	startup.Done()
	os.Exit(cli.Main())
}
