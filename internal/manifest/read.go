package manifest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/internal/yamlsize"
)

// Stdin is the file name of what was read from standard input.
const Stdin = "<stdin>"

const maxBytes = 256 << 20

// Read reads files, folders at any depth (their .yaml, .yml and .json files that are not hidden), and stdin for the path
// "-". In a folder, each kustomization that no other includes is built, and its objects take the place of the files that
// went into it. Read continues after an error, so it may return both objects and an error, which joins an *Error for each mistake.
func Read(paths []string, stdin io.Reader) ([]Object, error) {
	r := reader{allowance: aliasBytes, patchesIn: map[string][]string{}, sourcesIn: map[string][]Object{}}
	for _, path := range paths {
		if path == "-" {
			content, err := readAll(Stdin, stdin)
			r.objects = append(r.objects, r.parse(Stdin, content, err)...)
		} else if info, err := os.Stat(path); err != nil {
			r.errs = append(r.errs, unreadable(path, err))
		} else if info.IsDir() {
			r.readFolder(path)
		} else {
			r.readFile(path, nil)
		}
	}
	return r.objects, errors.Join(r.errs...)
}

// A reader collects the objects and the errors of one [Read].
type reader struct {
	objects   []Object
	errs      []error
	allowance yamlsize.Allowance
	// patchesIn caches the patch files that each folder's kustomization names, and sourcesIn the objects in each file of a build.
	patchesIn map[string][]string
	sourcesIn map[string][]Object
}

func (r *reader) parse(name, content string, readErr error) []Object {
	found, err := parseText(name, content, &r.allowance)
	r.errs = append(r.errs, readErr, err)
	return found
}

// readFile reads one file as it is. notBuilt is set for a kustomization that could not be built.
func (r *reader) readFile(file string, notBuilt error) {
	const longestReason = 400
	content, err := ReadText(file)
	isPatch := r.isPatch(file)
	for _, o := range r.parse(file, content, err) {
		if o.IsPatch = isPatch; notBuilt != nil && o.IsKustomization() {
			o.NotBuilt = text.Clean(notBuilt.Error(), longestReason)
		}
		r.objects = append(r.objects, o)
	}
}

func (r *reader) readFolder(path string) {
	files, err := filesIn(path)
	r.errs = append(r.errs, err)
	used, failures := r.buildAll(files)
	for _, file := range files {
		if !used[realPath(file)] {
			r.readFile(file, failures[file])
		}
	}
}

func filesIn(path string) ([]string, error) {
	var files []string
	err := fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		hidden := name != "." && strings.HasPrefix(filepath.Base(name), ".")
		switch {
		case err != nil:
			return unreadable(filepath.Join(path, name), err)
		case hidden && entry.IsDir():
			return fs.SkipDir
		case !hidden && !entry.IsDir() && (isKustomizationFile(name) || slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))):
			files = append(files, filepath.Join(path, name))
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		err = &Error{File: path, Message: "the folder holds no .yaml, .yml or .json file"}
	}
	return files, err
}

func unreadable(file string, err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return &Error{File: file, Message: "cannot be read: " + err.Error()}
}

// ReadText returns any file's content as UTF-8 with line feeds.
func ReadText(name string) (string, error) {
	file, err := os.Open(filepath.Clean(name))
	if err != nil {
		return "", unreadable(name, err)
	}
	defer func() { _ = file.Close() }()
	return readAll(name, file)
}

func readAll(name string, from io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(from, maxBytes+1))
	if err != nil {
		return "", unreadable(name, err)
	} else if len(data) > maxBytes {
		return "", &Error{File: name, Message: "is larger than the limit of 256 MiB; split it"}
	}
	return decodeText(name, data)
}

// Parse reads the content of one file: YAML documents or JSON values, in an encoding that [text.Decode] reads. Like Read,
// it returns the objects of the valid documents along with the errors of the others.
func Parse(file string, data []byte) ([]Object, error) {
	content, err := decodeText(file, data)
	if err != nil {
		return nil, err
	}
	return parseText(file, content, new(yamlsize.Allowance(aliasBytes)))
}

func parseText(file, content string, allowance *yamlsize.Allowance) ([]Object, error) {
	var objects []Object
	var errs []error
	for _, d := range split(file, content) {
		parse := func() ([]Object, error) { return d.yaml(allowance) }
		if looksLikeJSON.MatchString(d.text) {
			parse = d.json
		}
		found, err := parse()
		objects, errs = append(objects, found...), append(errs, err)
	}
	return objects, errors.Join(errs...)
}

// decodeText returns a file's content as UTF-8 with line feeds, or an error for the first line that is not text.
func decodeText(file string, data []byte) (string, error) {
	content := strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(string(text.Decode(data)))
	lines := strings.Split(content, "\n")
	for i, line := range lines {
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return "", &Error{file, i + 1, "this is not UTF-8 text; save the file as UTF-8"}
		}
		// Files get concatenated, so any line can be the start of one, with a byte-order mark of its own.
		lines[i] = string(text.Decode([]byte(line)))
	}
	return strings.Join(lines, "\n"), nil
}
