//go:build !unix

package cli

import (
	"os"
	"os/signal"
)

// execProgram runs a program and exits with its code. The terminal sends Ctrl-C to both, so this process ignores it and waits.
func execProgram(path string, args, environment []string) error {
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	process, err := os.StartProcess(path, args, &os.ProcAttr{Env: environment, Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}})
	if err != nil {
		return err
	}
	state, err := process.Wait()
	if err == nil {
		os.Exit(state.ExitCode())
	}
	return err
}
