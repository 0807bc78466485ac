package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/internal/yamlsize"
)

// IsKustomization reports whether the object is the file that tells kustomize what to build.
func (o *Object) IsKustomization() bool {
	return strings.HasPrefix(o.APIVersion, "kustomize.config.k8s.io/")
}

func isKustomizationFile(path string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path))
}

type kustomization struct {
	types.Kustomization
	file string
}

// loadKustomization returns the kustomization in a folder, or nil if there is none.
func loadKustomization(dir string) (*kustomization, error) {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		k := &kustomization{file: filepath.Join(dir, name)}
		if _, err := os.Stat(k.file); err != nil {
			continue
		}
		content, err := ReadText(k.file)
		if err == nil {
			err = checkAliases(content, new(yamlsize.Allowance(aliasBytes)))
		}
		if err == nil {
			err = k.Unmarshal([]byte(content))
		}
		k.FixKustomization()
		return k, err
	}
	return nil, nil
}

// checkAliases charges the YAML documents in a text to an allowance. It stops at what is not YAML, as any parser would.
func checkAliases(content string, allowance *yamlsize.Allowance) error {
	*allowance += yamlsize.Allowance(aliasFactor * len(content))
	var root yamlv3.Node
	for decoder := yamlv3.NewDecoder(strings.NewReader(content)); decoder.Decode(&root) == nil; {
		if !allowance.Spend(&root) {
			return errAliases
		}
	}
	return nil
}

// path resolves a path that the kustomization names.
func (k *kustomization) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(k.file), name)
}

// patches returns the names of the patch files, and the patches that are written inline.
func (k *kustomization) patches() (files, inline []string) {
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // Old repositories have the old fields.
		if inline = append(inline, patch.Patch); patch.Path != "" {
			files = append(files, patch.Path)
		}
	}
	for _, patch := range k.PatchesStrategicMerge { //nolint:staticcheck // As above.
		if inline = append(inline, string(patch)); !strings.Contains(string(patch), "\n") {
			files = append(files, string(patch))
		}
	}
	return files, inline
}

// remote matches the addresses that kustomize would download or clone.
var remote = regexp.MustCompile(`(?i)://|@|^git::|^github\.com`)

// checkLocal returns an error if building the kustomization could use the network or run a program.
func (k *kustomization) checkLocal() error {
	if len(k.HelmCharts)+len(k.Generators)+len(k.Transformers)+len(k.Validators) > 0 {
		return fmt.Errorf("%s uses a Helm chart or a plugin, and Chandler runs none", k.file)
	}
	names, _ := k.patches()
	names = slices.Concat(names, k.Resources, k.Components, k.Crds, k.Configurations, []string{k.OpenAPI["path"]})
	for _, replacement := range k.Replacements {
		names = append(names, replacement.Path)
	}
	for _, g := range k.ConfigMapGenerator {
		names = slices.Concat(names, g.FileSources, g.EnvSources)
	}
	for _, g := range k.SecretGenerator {
		names = slices.Concat(names, g.FileSources, g.EnvSources)
	}
	if slices.ContainsFunc(names, remote.MatchString) {
		return fmt.Errorf("%s names a remote address, and Chandler fetches none", k.file)
	}
	return nil
}

// withBases returns a folder's kustomization, and then those that it includes at any depth. It goes on after an error.
func withBases(dir string, seen map[string]bool) (all []*kustomization, err error) {
	if seen[realPath(dir)] {
		return nil, nil
	}
	seen[realPath(dir)] = true
	k, err := loadKustomization(dir)
	if k == nil || err != nil {
		return nil, err
	}
	all, err = []*kustomization{k}, k.checkLocal()
	for _, name := range slices.Concat(k.Resources, k.Components) {
		bases, baseErr := withBases(k.path(name), seen)
		all, err = append(all, bases...), errors.Join(err, baseErr)
	}
	return all, err
}

// realPath returns the one name of a file, whichever way leads to it.
func realPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	return path
}

// isPatch reports whether the kustomization in a file's folder, or in one above it, names the file as a patch.
func (r *reader) isPatch(file string) bool {
	file = realPath(file)
	for dir := file; dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		if _, known := r.patchesIn[dir]; !known {
			r.patchesIn[dir] = nil
			if k, err := loadKustomization(dir); k != nil && err == nil {
				names, _ := k.patches()
				for _, name := range names {
					r.patchesIn[dir] = append(r.patchesIn[dir], realPath(k.path(name)))
				}
			}
		}
		if slices.Contains(r.patchesIn[dir], file) {
			return true
		}
	}
	return false
}

// buildAll builds each kustomization among a folder's files that no other includes. It returns the files that went into a
// build, by real path, and for each kustomization that cannot be built the reason.
func (r *reader) buildAll(files []string) (used map[string]bool, failures map[string]error) {
	used, failures = map[string]bool{}, map[string]error{}
	included := map[string]bool{}
	var candidates [][]*kustomization
	for _, file := range files {
		if !isKustomizationFile(file) {
			continue
		}
		all, err := withBases(filepath.Dir(file), map[string]bool{})
		if failures[file] = err; len(all) == 0 {
			continue
		}
		for _, base := range all[1:] {
			included[realPath(base.file)] = true
		}
		if err == nil && all[0].file == file && all[0].Kind != types.ComponentKind {
			candidates = append(candidates, all)
		}
	}
	for _, all := range candidates {
		if top := all[0].file; !included[realPath(top)] {
			failures[top] = r.build(all, used)
		}
	}
	return used, failures
}

// build adds the objects of the first kustomization, which includes the others, and marks the files that it used.
func (r *reader) build(all []*kustomization, used map[string]bool) error {
	disk := &buildFiles{FileSystem: filesys.MakeFsOnDisk(), allowance: &r.allowance, replaced: map[string][]byte{}}
	var patches []Object
	for i, k := range all {
		files, inline := k.patches()
		for _, patch := range inline {
			if err := checkAliases(patch, &r.allowance); err != nil {
				return err
			}
		}
		for _, name := range slices.Backward(files) {
			patches = append(patches, r.sources(k.path(name))...)
		}
		if i == 0 {
			k.BuildMetadata = append(k.BuildMetadata, types.OriginAnnotations)
		}
		encoded, err := json.Marshal(k.Kustomization)
		if err != nil {
			return err
		}
		disk.replaced[realPath(k.file)] = encoded
	}
	options := krusty.MakeDefaultOptions()
	options.LoadRestrictions = types.LoadRestrictionsNone // As in Flux. The files are the user's own.
	built, err := krusty.MakeKustomizer(options).Run(disk, filepath.Dir(all[0].file))
	if err != nil {
		return err
	}
	var objects []Object
	for _, res := range built.Resources() {
		found, err := r.objectsOf(res, all[0], patches)
		if err != nil {
			return err
		}
		objects = append(objects, found...)
	}
	r.objects = append(r.objects, objects...)
	for _, file := range disk.read {
		used[file] = true
	}
	return nil
}

// sources returns the objects in a file that a build uses, for their lines. Faults in the file are the build's to find.
func (r *reader) sources(file string) []Object {
	if _, known := r.sourcesIn[file]; !known {
		content, _ := ReadText(file)
		r.sourcesIn[file], _ = parseText(file, content, &r.allowance)
	}
	return r.sourcesIn[file]
}

// objectsOf turns a built resource into objects, whose lines are those of the manifest and the patches that it came from.
func (r *reader) objectsOf(res *resource.Resource, top *kustomization, patches []Object) ([]Object, error) {
	origin, err := res.GetOrigin()
	if err = errors.Join(err, res.SetOrigin(nil)); err != nil {
		return nil, err
	}
	o := Object{File: top.file, position: newPosition(1), Overlay: filepath.Dir(top.file)}
	if o.JSON, err = res.MarshalJSON(); err != nil {
		return nil, err
	}
	if origin != nil && origin.Path != "" {
		// A build can add a prefix and a suffix to a name, so the longest name within the built one is the source's.
		var source Object
		for _, s := range r.sources(top.path(origin.Path)) {
			if s.Kind == res.GetKind() && strings.Contains(res.GetName(), s.Name) && len(s.Name) > len(source.Name) {
				source, o.File, o.position = s, s.File, s.position
			}
		}
		o.patches = slices.DeleteFunc(slices.Clone(patches), func(p Object) bool {
			return p.Kind != source.Kind || p.Name != source.Name && p.Name != res.GetName()
		})
	}
	return unpack(o)
}

// buildFiles is the disk as a build sees it. It guards against YAML aliases, and records which files were read.
type buildFiles struct {
	filesys.FileSystem
	allowance *yamlsize.Allowance
	// replaced holds the kustomizations as they were checked, by real path.
	replaced map[string][]byte
	read     []string
}

func (b *buildFiles) ReadFile(path string) ([]byte, error) {
	if content, ok := b.replaced[realPath(path)]; ok {
		b.read = append(b.read, realPath(path))
		return content, nil
	}
	content, err := b.FileSystem.ReadFile(path)
	if err != nil {
		return nil, err
	}
	b.read = append(b.read, realPath(path))
	if bytes.ContainsRune(content, '*') {
		err = checkAliases(string(text.Decode(content)), b.allowance)
	}
	return content, err
}
