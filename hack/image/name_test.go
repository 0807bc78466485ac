package main

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

// archivedNames builds an archive, checks that it holds a whole image, and returns the annotations that name that image.
func archivedNames(t *testing.T, args ...string) map[string]string {
	t.Helper()
	archive := filepath.Join(t.TempDir(), "image.tar")
	build(t, append(append([]string{"-out", t.TempDir(), "-archive", archive}, args...), standIn(t, "linux/amd64"))...)

	file, root := must(os.Open(archive)), must(os.OpenRoot(t.TempDir()))
	defer file.Close()
	defer root.Close()
	for files := tar.NewReader(file); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if must(header, err).Typeflag != tar.TypeReg {
			continue
		}
		if err := errors.Join(root.MkdirAll(filepath.Dir(header.Name), 0o700), root.WriteFile(header.Name, must(io.ReadAll(files)), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	if err := validate.Image(imageFor(t, root.Name(), "amd64")); err != nil {
		t.Error(err)
	}
	return must(must(layout.ImageIndexFromPath(root.Name())).IndexManifest()).Manifests[0].Annotations
}

func TestTheArchiveHoldsTheImageThatAPlainInstallRuns(t *testing.T) {
	// This file is what Helm renders from the chart's default values.
	rendered := regexp.MustCompile(`(?m)^ +image: "?([^"\s]+)`).FindSubmatch(must(os.ReadFile("../../config/install.yaml")))
	if rendered == nil {
		t.Fatal("config/install.yaml names no image")
	}
	if got, want := archivedNames(t)["io.containerd.image.name"], "docker.io/library/"+string(rendered[1]); got != want {
		t.Errorf("the image is named %q, and a node looks for %q", got, want)
	}
}

func TestTheNameFollowsTheChartAndTheTag(t *testing.T) {
	for _, test := range []struct{ values, tag, wantRepository, wantTag string }{
		{"{repository: chandler}", "", "docker.io/library/chandler", "2.10"},
		{"{repository: chandler, tag: pinned}", "", "docker.io/library/chandler", "pinned"},
		{"{repository: chandler, tag: pinned}", "3.0.0+build.1", "docker.io/library/chandler", "3.0.0_build.1"},
		{"{repository: team/chandler}", "", "docker.io/team/chandler", "2.10"},
		{"{repository: 'registry.example.com:5000/chandler'}", "", "registry.example.com:5000/chandler", "2.10"},
	} {
		chart := t.TempDir()
		if err := errors.Join(
			os.WriteFile(filepath.Join(chart, "Chart.yaml"), []byte("appVersion: 2.10"), 0o600),
			os.WriteFile(filepath.Join(chart, "values.yaml"), []byte("image: "+test.values), 0o600),
		); err != nil {
			t.Fatal(err)
		}
		got := archivedNames(t, "-chart", chart, "-tag", test.tag)
		if got["io.containerd.image.name"] != test.wantRepository+":"+test.wantTag || got["org.opencontainers.image.ref.name"] != test.wantTag {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}
