// Chandler is a service catalog for Kubernetes: its controller and its command line.
package main

import (
	"os"

	"github.com/chandler-catalog/chandler/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args)) }
