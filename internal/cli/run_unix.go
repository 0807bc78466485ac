//go:build unix

package cli

import "syscall"

// execProgram replaces this process, so that the program has its id, its terminal and its signals.
func execProgram(path string, args, environment []string) error {
	return syscall.Exec(path, args, environment) //nolint:gosec // Running the user's program is the job.
}
