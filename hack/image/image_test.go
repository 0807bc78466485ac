package main

import (
	"archive/tar"
	"crypto/x509"
	"debug/elf"
	"encoding/json"
	"encoding/pem"
	"errors"
	"flag"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

var released = flag.String("layout", "", "check this output of make image, and not an image around the development build")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func build(t *testing.T, args ...string) string {
	t.Helper()
	var out strings.Builder
	if err := run(t.Context(), append([]string{"-version", "1.2.3"}, args...), &out); err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(out.String())
}

// standIn returns the argument for a platform whose "binary" holds the platform's name.
func standIn(t *testing.T, platform string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "binary")
	if err := os.WriteFile(file, []byte(platform), 0o600); err != nil {
		t.Fatal(err)
	}
	return platform + "=" + file
}

func imageFor(t *testing.T, folder, arch string) v1.Image {
	t.Helper()
	top := must(layout.ImageIndexFromPath(folder))
	index := must(top.ImageIndex(must(top.IndexManifest()).Manifests[0].Digest))
	for _, manifest := range must(index.IndexManifest()).Manifests {
		if manifest.Platform.Architecture == arch {
			return must(index.Image(manifest.Digest))
		}
	}
	t.Fatalf("%s holds no image for %s", folder, arch)
	return nil
}

// unpack returns a folder with the image's files, each with the rights that the image's user has.
func unpack(t *testing.T, image v1.Image) string {
	t.Helper()
	root := must(os.OpenRoot(t.TempDir()))
	defer root.Close()
	stream := mutate.Extract(image)
	defer stream.Close()
	for files := tar.NewReader(stream); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return root.Name()
		}
		if must(header, err).Typeflag != tar.TypeReg {
			continue
		}
		others := header.FileInfo().Mode() & 0o7
		if err := errors.Join(root.MkdirAll(filepath.Dir(header.Name), 0o700), root.WriteFile(header.Name, must(io.ReadAll(files)), others<<6)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestTheBinaryInTheImageRuns(t *testing.T) {
	folder := *released
	if folder == "" {
		folder = t.TempDir()
		binary := filepath.Join(t.TempDir(), "chandler")
		// Unlike go build, go run keeps the linked program in the cache, where the other tests find it too.
		if out, err := exec.CommandContext(t.Context(), "go", "run", "-C", "../..", "-exec", "cp", "./cmd/chandler", binary).CombinedOutput(); err != nil {
			t.Fatalf("building chandler: %v\n%s", err, out)
		}
		build(t, "-out", folder, standIn(t, "linux/mips"), "linux/"+runtime.GOARCH+"="+binary)
	}
	image := imageFor(t, folder, runtime.GOARCH)
	config, root := must(image.ConfigFile()).Config, unpack(t, image)
	if config.User != "65532:65532" {
		t.Errorf("the user is %q, want 65532:65532", config.User)
	}

	binary := filepath.Join(root, config.Entrypoint[0])
	var info struct{ Version, Platform string }
	if err := json.Unmarshal(must(exec.CommandContext(t.Context(), binary, "version", "-o", "json").Output()), &info); err != nil {
		t.Fatal(err)
	}
	if want := runtime.GOOS + "/" + runtime.GOARCH; info.Platform != want || info.Version == "" {
		t.Errorf("the binary says %+v, want a version for %s", info, want)
	}
	if help := must(exec.CommandContext(t.Context(), binary, append(config.Cmd, "--help")...).Output()); !strings.Contains(string(help), "--leader-elect") {
		t.Errorf("the default command is not the controller:\n%s", help)
	}
	if *released == "" {
		return
	}
	if want := config.Labels["org.opencontainers.image.version"]; info.Version != want {
		t.Errorf("the binary's version is %q, and the image's %q", info.Version, want)
	}
	program := must(elf.Open(binary))
	defer program.Close()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary needs a dynamic linker, which the image lacks")
	}
}

func TestTheImageHoldsThePublicRootsWhereGoLooks(t *testing.T) {
	folder := t.TempDir()
	build(t, "-out", folder, standIn(t, "linux/arm64"))
	text := must(os.ReadFile(filepath.Join(unpack(t, imageFor(t, folder, "arm64")), "/etc/ssl/certs/ca-certificates.crt")))
	var names []string
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		names = append(names, must(x509.ParseCertificate(block.Bytes)).Subject.CommonName)
	}
	if len(names) < 50 || !slices.Contains(names, "ISRG Root X1") {
		t.Errorf("the roots are %q", names)
	}
}

func TestAPushedImageServesEachPlatformItsOwnBinary(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	target := server.Listener.Addr().String() + "/platform/chandler:1.2.3"
	pushed := build(t, "-out", t.TempDir(), "-push", target, standIn(t, "linux/amd64"), standIn(t, "linux/arm64"))

	if err := validate.Index(must(remote.Index(must(name.ParseReference(pushed))))); err != nil {
		t.Error(err)
	}
	for _, arch := range []string{"amd64", "arm64"} {
		image := must(remote.Image(must(name.ParseReference(target)), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch})))
		if got := string(must(os.ReadFile(filepath.Join(unpack(t, image), "chandler")))); got != "linux/"+arch {
			t.Errorf("%s got the binary for %s", arch, got)
		}
	}
}

func TestTheSameBinariesGiveTheSameDigest(t *testing.T) {
	folder := t.TempDir()
	if first, second := build(t, "-out", folder, standIn(t, "linux/amd64")), build(t, "-out", folder, standIn(t, "linux/amd64")); first != second {
		t.Errorf("got %s, and then %s", first, second)
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	good := standIn(t, "linux/amd64")
	_, file, _ := strings.Cut(good, "=")
	for want, args := range map[string][]string{
		"at least one":          {},
		"is not OS/ARCH=BINARY": {"linux=" + file},
		"is given twice":        {good, good},
		"no such file":          {good + ".missing"},
		"in full":               {"-push", "127.0.0.1:1/Capitals:1", good},
		"other than an image":   {"-out", filepath.Dir(file), good},
		"cannot name the image": {"-tag", "two words", good},
		"Chart.yaml":            {"-chart", t.TempDir(), good},
	} {
		err := run(t.Context(), append([]string{"-out", t.TempDir(), "-version", "1"}, args...), io.Discard)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error that says %q", args, err, want)
		}
	}
}
