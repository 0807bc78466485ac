// Apidiff compares packages between two source trees. It prints each incompatible change, and fails if there is one.
//
//	apidiff OLD-FOLDER NEW-FOLDER PACKAGE...
//
// The command of the same name in golang.org/x/exp checks every dependency from source, once for each
// package and tree. This one gives the same library the compiler's export data, which is in the build cache.
package main

import (
	"errors"
	"fmt"
	"go/types"
	"maps"
	"os"
	"slices"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

func main() {
	if len(os.Args) < 4 {
		fmt.Fprintln(os.Stderr, "usage: apidiff OLD-FOLDER NEW-FOLDER PACKAGE...")
		os.Exit(2)
	}
	if err := compare(os.Args[1], os.Args[2], os.Args[3:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func compare(oldFolder, newFolder string, patterns []string) error {
	before, err := load(oldFolder, patterns)
	if err != nil {
		return err
	}
	after, err := load(newFolder, patterns)
	if err != nil {
		return err
	}
	var faults []error
	for _, path := range slices.Sorted(maps.Keys(before)) {
		if after[path] == nil {
			faults = append(faults, fmt.Errorf("%s: removed", path))
			continue
		}
		for _, change := range apidiff.Changes(before[path], after[path]).Changes {
			if !change.Compatible {
				faults = append(faults, fmt.Errorf("%s: %s", path, change.Message))
			}
		}
	}
	return errors.Join(faults...)
}

// load returns packages by their import path.
func load(folder string, patterns []string) (map[string]*types.Package, error) {
	loaded, err := packages.Load(&packages.Config{Dir: folder, Mode: packages.NeedName | packages.NeedTypes}, patterns...)
	if err != nil {
		return nil, fmt.Errorf("loading the packages in %s: %w", folder, err)
	}
	if len(loaded) == 0 {
		return nil, fmt.Errorf("%s has none of the packages %q", folder, patterns)
	}
	byPath := map[string]*types.Package{}
	for _, pkg := range loaded {
		if len(pkg.Errors) > 0 {
			return nil, fmt.Errorf("loading %s in %s: %w", pkg.ID, folder, pkg.Errors[0])
		}
		byPath[pkg.PkgPath] = pkg.Types
	}
	return byPath, nil
}
