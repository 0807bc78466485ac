// Image wraps built binaries in a multi-architecture container image, with no Docker and no base image.
//
//	image -out FOLDER -version VERSION [-push REPOSITORY:TAG] OS/ARCH=BINARY...
//
// The same binaries give the same digest. A push uses the logins of docker or podman.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout io.Writer) error {
	flags := flag.NewFlagSet("image", flag.ContinueOnError)
	out := flags.String("out", "", "the folder for the OCI layout")
	version := flags.String("version", "", "the version in the image's labels")
	push := flags.String("push", "", "where to push the image, as REGISTRY/REPOSITORY:TAG")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *out == "" || *version == "" || flags.NArg() == 0 {
		return errors.New("give -out, -version and at least one OS/ARCH=BINARY")
	}
	var tag name.Tag
	if *push != "" {
		var err error
		// Strictness keeps a name with no registry from going to a default one.
		if tag, err = name.NewTag(*push, name.StrictValidation); err != nil {
			return fmt.Errorf("cannot push to %q; write REGISTRY/REPOSITORY:TAG in full: %w", *push, err)
		}
	}

	index, err := buildIndex(flags.Args(), *version)
	if err != nil {
		return err
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	if err := write(*out, index, *version); err != nil {
		return err
	}
	place := *out
	if *push != "" {
		if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
			return fmt.Errorf("the image is in %s, but pushing it failed: %w", *out, err)
		}
		place = tag.String()
	}
	_, err = fmt.Fprintf(stdout, "%s@%s\n", place, digest)
	return err
}

// write replaces an earlier layout, and nothing else.
func write(folder string, index v1.ImageIndex, version string) error {
	if entries, _ := os.ReadDir(folder); len(entries) > 0 {
		if _, err := os.Stat(filepath.Join(folder, "oci-layout")); err != nil {
			return fmt.Errorf("%s holds something other than an image; name another folder", folder)
		}
		if err := os.RemoveAll(folder); err != nil {
			return err
		}
	}
	path, err := layout.Write(folder, empty.Index)
	if err != nil {
		return err
	}
	return path.AppendIndex(index, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": version}))
}
