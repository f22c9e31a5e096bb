// Command sluice lands raw event streams in Apache Iceberg, exactly once.
package main

import (
	"os"

	"github.com/sluice/sluice/internal/cli"
	"github.com/sluice/sluice/internal/cli/pacer"
	"github.com/sluice/sluice/internal/cli/startup"
	_ "github.com/sluice/sluice/internal/cli/startup/nosubstrait" // halves the time before main
)

func main() {
	startup.Done()
	pacer.Start()
	os.Exit(cli.Main())
}
