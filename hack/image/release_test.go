package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/layout"
)

var releaseFolder = flag.String("release", "", "check that the parts in this output of make snapshot agree with each other")

// releaseFiles returns the files of the release that match any of the patterns. There is at least one.
func releaseFiles(t *testing.T, patterns ...string) (files []string) {
	t.Helper()
	if *releaseFolder == "" {
		t.Skip("make snapshot runs this test")
	}
	for _, pattern := range patterns {
		files = append(files, must(filepath.Glob(filepath.Join(*releaseFolder, pattern)))...)
	}
	if len(files) == 0 {
		t.Fatalf("%s holds no %s", *releaseFolder, strings.Join(patterns, " or "))
	}
	return files
}

func checksum(file string) string {
	return fmt.Sprintf("%x", sha256.Sum256(must(os.ReadFile(file))))
}

// member returns one file of a compressed tar archive.
func member(t *testing.T, archive, name string) []byte {
	t.Helper()
	for files := tar.NewReader(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(archive)))))); ; {
		header, err := files.Next()
		if err != nil {
			t.Fatalf("looking for %s in %s: %v", name, archive, err)
		}
		if header.Name == name {
			return must(io.ReadAll(files))
		}
	}
}

func TestReleaseChecksumsCoverEveryDownload(t *testing.T) {
	var want []string
	for _, file := range releaseFiles(t, "chandler-*") {
		want = append(want, checksum(file)+"  "+filepath.Base(file))
	}
	got := strings.Split(strings.TrimSpace(string(must(os.ReadFile(releaseFiles(t, "SHA256SUMS")[0])))), "\n")
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("SHA256SUMS holds %q, want %q", got, want)
	}
}

func TestReleaseImageHoldsTheBinariesOfTheArchives(t *testing.T) {
	for _, archive := range releaseFiles(t, "chandler-*-linux-*.tar.gz") {
		arch := strings.TrimSuffix(archive[strings.LastIndex(archive, "-")+1:], ".tar.gz")
		root := unpack(t, imageFor(t, releaseFiles(t, "image")[0], arch))
		if !bytes.Equal(must(os.ReadFile(filepath.Join(root, binaryPath))), member(t, archive, "chandler")) {
			t.Errorf("the binaries for %s differ; give hack/image.sh and .goreleaser.yaml the same flags", arch)
		}
	}
}

func TestReleaseChartRunsTheImage(t *testing.T) {
	packaged, chart := releaseFiles(t, "chandler-*.tgz")[0], t.TempDir()
	for _, file := range []string{"Chart.yaml", "values.yaml"} {
		if err := os.WriteFile(filepath.Join(chart, file), member(t, packaged, "chandler/"+file), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	image := must(must(layout.ImageIndexFromPath(releaseFiles(t, "image")[0])).IndexManifest()).Manifests[0]
	if got, want := fullName(must(chartImage(chart, ""))), image.Annotations[nameAnnotation]; got != want {
		t.Errorf("the chart runs %s, and the image is %s", got, want)
	}
}

func TestReleaseSBOMsListTheModules(t *testing.T) {
	type module struct{ Name string }
	for _, archive := range releaseFiles(t, "*.tar.gz", "*.zip") {
		var sbom struct{ Packages []module }
		if err := json.Unmarshal(must(os.ReadFile(archive+".spdx.json")), &sbom); err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{"stdlib", "k8s.io/client-go"} {
			if !slices.Contains(sbom.Packages, module{name}) {
				t.Errorf("the SBOM of %s lacks %s", archive, name)
			}
		}
	}
}

func TestReleaseKrewManifestNamesEveryArchive(t *testing.T) {
	var manifest struct {
		Spec struct {
			Platforms []struct{ URI, Sha256 string }
		}
	}
	if err := readYAML(releaseFiles(t, "krew/chandler.yaml")[0], &manifest); err != nil {
		t.Fatal(err)
	}
	sums := map[string]string{}
	for _, platform := range manifest.Spec.Platforms {
		sums[path.Base(platform.URI)] = platform.Sha256
	}
	for _, archive := range releaseFiles(t, "*.tar.gz", "*.zip") {
		if got, want := sums[filepath.Base(archive)], checksum(archive); got != want {
			t.Errorf("the manifest's checksum of %s is %q, want %s", archive, got, want)
		}
	}
}
