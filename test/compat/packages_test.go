package compat

import (
	"testing"

	"github.com/chandler-catalog/chandler/test/harness"
)

var publicPackages = []string{".", "./api/v1", "./osb", "./control"}

func TestThePublicPackagesHaveNoIncompatibleChange(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release build) {
		args := []string{"tool", "-C", harness.ProjectFile("hack/tools"), "apidiff", release.source, harness.ProjectFile(".")}
		output(t, "go", append(args, publicPackages...)...)
	})
}
