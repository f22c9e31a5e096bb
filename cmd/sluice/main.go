// Command sluice lands raw event streams in Apache Iceberg, exactly once.
package main

import (
	"os"

	"github.com/sluice/sluice/internal/cli"
)

func main() { os.Exit(cli.Main()) }
