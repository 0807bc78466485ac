// Image wraps built binaries in a multi-architecture container image, with no Docker and no base image.
//
//	image -out FOLDER -version VERSION [-tag TAG] [-archive FILE] [-push REPOSITORY:TAG] OS/ARCH=BINARY...
//
// The image gets the name that the chart runs by default. The same binaries give the same digest.
// A push uses the logins of docker or podman.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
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
	archive := flags.String("archive", "", "a file for the same layout as a tar archive")
	chart := flags.String("chart", "../../charts/chandler", "the chart whose default image gives this one its name")
	tag := flags.String("tag", "", "a tag to use in place of the chart's")
	version := flags.String("version", "", "the version in the image's labels")
	push := flags.String("push", "", "where to push the image, as REGISTRY/REPOSITORY:TAG")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *out == "" || *version == "" || flags.NArg() == 0 {
		return errors.New("give -out, -version and at least one OS/ARCH=BINARY")
	}
	image, err := chartImage(*chart, *tag)
	if err != nil {
		return err
	}
	var target name.Tag
	if *push != "" {
		// Strictness keeps a name with no registry from going to a default one.
		if target, err = name.NewTag(*push, name.StrictValidation); err != nil {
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
	if err := writeLayout(*out, index, image); err != nil {
		return err
	}
	if *archive != "" {
		if err := writeArchive(*archive, *out); err != nil {
			return err
		}
	}
	place := fullName(image)
	if *push != "" {
		if err := remote.WriteIndex(target, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
			return fmt.Errorf("the image is in %s, but pushing it failed: %w", *out, err)
		}
		place = target.String()
	}
	_, err = fmt.Fprintf(stdout, "%s@%s\n", place, digest)
	return err
}
