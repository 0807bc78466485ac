package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// startTimeout is generous, because a loaded machine is slow but not broken. A server that exits is noticed at once.
const startTimeout = 5 * time.Minute

// A group is a folder and a process group that end with this program, even if it is killed.
// Being apart from the terminal's group, the servers miss Ctrl-C and stay up while the program tears down.
type group struct {
	dir string
	// killer leads the process group, and kills it when this program lets go of its pipe.
	killer *watcher
	// sweeper removes the folder when this program and every server have let go of its pipe.
	sweeper *watcher
}

func newGroup() (*group, error) {
	dir, err := os.MkdirTemp("", "chandler-")
	if err != nil {
		return nil, err
	}
	g := new(group)
	if g.dir, err = filepath.Abs(dir); err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	if g.sweeper, err = watch(`rm -rf "$1"`, g.dir); err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	if g.killer, err = watch(`kill -s KILL -- "-$$"`, ""); err != nil {
		return nil, errors.Join(err, g.sweeper.fire())
	}
	return g, nil
}

func (g *group) close() error {
	_ = g.killer.fire() // It kills itself too.
	if err := g.sweeper.fire(); err != nil {
		return fmt.Errorf("remove %s: %w", g.dir, err)
	}
	return nil
}

// A watcher is a shell, in a process group of its own, that runs a command once every holder of a pipe has closed it.
type watcher struct {
	cmd  *exec.Cmd
	pipe *os.File
}

func watch(command, argument string) (*watcher, error) {
	input, pipe, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	cmd := exec.CommandContext(context.Background(), "/bin/sh", "-c", "trap '' HUP INT TERM; read -r line; "+command, "sh", argument)
	cmd.Stdin = input
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, pipe.Close())
	}
	return &watcher{cmd: cmd, pipe: pipe}, nil
}

func (w *watcher) fire() error {
	return errors.Join(w.pipe.Close(), w.cmd.Wait())
}

type process struct {
	name, log string
	cmd       *exec.Cmd
	exited    chan struct{}
}

func (g *group) start(program string, args ...string) (*process, error) {
	name := filepath.Base(program)
	log, err := os.Create(filepath.Join(g.dir, name+".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Dir = g.dir
	// The caller's proxy and ETCD_ settings must not reach the servers. Rarer collections shorten the start.
	cmd.Env = []string{"GOGC=200"}
	cmd.Stdout, cmd.Stderr = log, log
	cmd.ExtraFiles = []*os.File{g.sweeper.pipe}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.killer.cmd.Process.Pid}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	p := &process{name: name, log: log.Name(), cmd: cmd, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // await reports the exit from ProcessState.
		close(p.exited)
	}()
	return p, nil
}

// stop signals the process, if there is one, and waits for its end.
func (p *process) stop(signal syscall.Signal) {
	if p == nil {
		return
	}
	_ = p.cmd.Process.Signal(signal) // It fails only for a process that has ended.
	select {
	case <-p.exited:
	case <-time.After(time.Minute):
		_ = p.cmd.Process.Kill()
		<-p.exited
	}
}

// await returns when ready succeeds. If the process or the context ends first, the error quotes the log.
func (p *process) await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return fmt.Errorf("%s ended while starting (%s)%s", p.name, p.cmd.ProcessState, p.logTail())
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w; last check: %w%s", p.name, ctx.Err(), err, p.logTail())
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (p *process) logTail() string {
	log, err := os.ReadFile(p.log)
	if err != nil || len(log) == 0 {
		return ""
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return "; its log ends:\n" + strings.Join(lines[max(0, len(lines)-15):], "\n")
}
