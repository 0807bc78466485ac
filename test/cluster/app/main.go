// App is the program that the pods of test/cluster run.
//
//	app write [-drain DURATION]   adds rows to the table writes, in the database that libpq's PG* variables name
//	app kill CONTAINER-ID         sends SIGKILL to a container's only process; its pod needs hostPID
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

func main() {
	err := errors.New("give write, or kill and a container's id")
	switch args := os.Args[1:]; {
	case len(args) > 0 && args[0] == "write":
		flags := flag.NewFlagSet("write", flag.ExitOnError)
		drain := flags.Duration("drain", 0, "how long to go on writing after SIGTERM")
		if err = flags.Parse(args[1:]); err == nil {
			err = write(*drain)
		}
	case len(args) == 2 && args[0] == "kill" && args[1] != "":
		err = kill(args[1])
	}
	if err != nil {
		log.Fatal(err)
	}
}

// write numbers its attempts, tries each only once, and marks its last. The table alone then shows whether a
// pod that is long gone ever failed: a number is missing, or the mark is. Port 8080 opens after the first row.
func write(drain time.Duration) error {
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	drained, end := context.WithCancel(context.Background())
	defer end()
	context.AfterFunc(terminated, func() { time.AfterFunc(drain, end) })

	pod, err := os.Hostname()
	if err != nil {
		return err
	}
	ready, failure := false, ""
	for attempt := 1; ; attempt++ {
		last := drained.Err() != nil
		if err := insert(pod, attempt, last, failure); err != nil {
			failure = err.Error()
			log.Printf("attempt %d failed: %v", attempt, err)
		} else if !ready {
			ready = true
			go func() { log.Fatal(answerProbes()) }()
		}
		if last {
			return nil
		}
		select {
		case <-drained.Done():
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// insert opens a connection of its own, so that it fails as soon as the login does.
func insert(pod string, attempt int, last bool, earlierFailure string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	conn, err := pgx.Connect(ctx, "")
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, "INSERT INTO writes VALUES ($1, $2, $3, $4, session_user, now())", pod, attempt, last, earlierFailure)
	return err
}

func answerProbes() error {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", ":8080")
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			conn.Close()
		}
	}
	return err
}

// kill finds the process by its cgroup, whose name holds the container's id.
func kill(container string) error {
	files, err := filepath.Glob("/proc/[0-9]*/cgroup")
	if err != nil {
		return err
	}
	for _, file := range files {
		// A process may have ended since it was listed.
		if cgroups, _ := os.ReadFile(file); strings.Contains(string(cgroups), container) {
			pid, err := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			if err != nil {
				return err
			}
			process, err := os.FindProcess(pid)
			if err != nil {
				return err
			}
			return process.Kill()
		}
	}
	return fmt.Errorf("no process is in the container %s", container)
}
