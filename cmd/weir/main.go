// Command weir adds jobs to a durable queue, runs them, and manages them.
// Run "weir help" for its commands.
package main

import (
	"os"

	"github.com/weir/weir/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
