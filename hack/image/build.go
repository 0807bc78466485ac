package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	binaryPath = "chandler"
	rootsPath  = "etc/ssl/certs/ca-certificates.crt"
	// user is numeric, so that the kubelet can tell that it is not root.
	user = "65532:65532"
)

// buildIndex makes an image of each OS/ARCH=BINARY.
func buildIndex(binaries []string, version string) (v1.ImageIndex, error) {
	roots, err := layer(rootsPath, 0o644, publicRoots())
	if err != nil {
		return nil, err
	}
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	seen := map[string]bool{}
	for _, arg := range binaries {
		target, file, named := strings.Cut(arg, "=")
		platform, err := v1.ParsePlatform(target)
		if !named || err != nil || platform.OS == "" || platform.Architecture == "" {
			return nil, fmt.Errorf("%q is not OS/ARCH=BINARY", arg)
		}
		if seen[target] {
			return nil, fmt.Errorf("%s is given twice", target)
		}
		seen[target] = true
		image, err := buildImage(platform, file, version, roots)
		if err != nil {
			return nil, fmt.Errorf("the image for %s: %w", target, err)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return index, nil
}

func buildImage(platform *v1.Platform, file, version string, roots v1.Layer) (v1.Image, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	binary, err := layer(binaryPath, 0o755, content)
	if err != nil {
		return nil, err
	}
	scratch := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(scratch, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, Variant: platform.Variant,
		RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User: user, Entrypoint: []string{"/" + binaryPath}, Cmd: []string{"controller"}, WorkingDir: "/",
			Labels: map[string]string{
				"org.opencontainers.image.title":    "chandler",
				"org.opencontainers.image.version":  version,
				"org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, roots, binary)
}

// publicRoots returns Mozilla's roots, less those whose limits a PEM file cannot express.
func publicRoots() (roots []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}

// layer holds one file and its folders, owned by root and with no date.
func layer(path string, mode int64, content []byte) (v1.Layer, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for i, c := range path {
		if c == '/' {
			if err := w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: path[:i+1], Mode: 0o755}); err != nil {
				return nil, err
			}
		}
	}
	if err := w.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: path, Mode: mode, Size: int64(len(content))}); err != nil {
		return nil, err
	}
	if _, err := w.Write(content); err != nil {
		return nil, err
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}
