package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// findBinaries returns the folder that holds the control plane's programs.
func findBinaries(ctx context.Context) (string, error) {
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" && os.Getenv("CHANDLER_KUBERNETES") == "" && holdsAll(assets) {
		return filepath.Abs(assets)
	}
	script, err := findScript()
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, "bash", script)
	cmd.Stderr = os.Stderr
	cmd.WaitDelay = time.Second
	folder, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("get the control plane's programs from %s: %w", script, errors.Join(err, ctx.Err()))
	}
	return strings.TrimSuffix(string(folder), "\n"), nil
}

func holdsAll(folder string) bool {
	for _, program := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kubectl"} {
		if info, err := os.Stat(filepath.Join(folder, program)); err != nil || info.IsDir() || info.Mode()&0o111 == 0 {
			return false
		}
	}
	return true
}

// findScript looks above this source file and then, for a program that was moved, above the working directory.
func findScript() (string, error) {
	_, source, _, _ := runtime.Caller(0)
	working, _ := os.Getwd()
	for _, dir := range []string{filepath.Dir(source), working} {
		for ; filepath.IsAbs(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			script := filepath.Join(dir, "hack", "controlplane.sh")
			if _, err := os.Stat(script); err == nil {
				return script, nil
			}
		}
	}
	return "", errors.New("hack/controlplane.sh was not found: run inside a checkout of Chandler, " +
		"or set KUBEBUILDER_ASSETS to a folder with etcd, kube-apiserver, kube-controller-manager and kubectl")
}
