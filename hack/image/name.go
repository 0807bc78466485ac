package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"go.yaml.in/yaml/v3"
)

// chartImage returns the image that the chart in the folder runs by default. If tag is not empty, it replaces the chart's.
func chartImage(folder, tag string) (name.Tag, error) {
	var chart struct {
		AppVersion string `yaml:"appVersion"`
	}
	var values struct {
		Image struct{ Repository, Tag string }
	}
	if err := errors.Join(readYAML(filepath.Join(folder, "Chart.yaml"), &chart), readYAML(filepath.Join(folder, "values.yaml"), &values)); err != nil {
		return name.Tag{}, err
	}
	// A version may hold a plus sign, and a tag may not. Helm writes an underscore too.
	tag = strings.ReplaceAll(cmp.Or(tag, values.Image.Tag, chart.AppVersion), "+", "_")
	image, err := name.NewTag(values.Image.Repository + ":" + tag)
	if err != nil {
		return name.Tag{}, fmt.Errorf("cannot name the image %s:%s: %w", values.Image.Repository, tag, err)
	}
	return image, nil
}

func readYAML[T any](file string, into *T) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if err := yaml.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return nil
}

// fullName returns the name under which containerd looks for the image when a pod asks for it: chandler:1 is
// docker.io/library/chandler:1. An import stores a name as it is written, so a shorter one would never be found.
func fullName(image name.Tag) string {
	registry := image.RegistryStr()
	if registry == name.DefaultRegistry {
		registry = "docker.io"
	}
	return registry + "/" + image.RepositoryStr() + ":" + image.TagStr()
}
