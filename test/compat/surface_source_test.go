package compat

import (
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// parse returns the Go files in and below a folder, without the tests.
func parse(t testing.TB, positions *token.FileSet, folder string) (files []*ast.File) {
	t.Helper()
	must(t, filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(positions, path, nil, parser.SkipObjectResolution)
		files = append(files, file)
		return err
	}))
	return files
}

// nodes returns every node of one type in a file.
func nodes[T ast.Node](file *ast.File) (found []T) {
	for node := range ast.Preorder(file) {
		if node, ok := node.(T); ok {
			found = append(found, node)
		}
	}
	return found
}

// stringIn returns the value of a string literal, or nothing for any other expression.
func stringIn(expr ast.Expr) string {
	literal, ok := expr.(*ast.BasicLit)
	if !ok || literal.Kind != token.STRING {
		return ""
	}
	text, _ := strconv.Unquote(literal.Value) // The parser has checked it.
	return text
}

// listReasons finds the constants of the type condition.Reason, wherever they are declared, and the
// untyped ones whose names start with Reason.
func listReasons(t *testing.T, b build) surface {
	s := surface{}
	for _, file := range parse(t, token.NewFileSet(), b.file("internal")) {
		reasonType := "condition.Reason"
		if file.Name.Name == "condition" {
			reasonType = "Reason"
		}
		for _, spec := range nodes[*ast.ValueSpec](file) {
			for i, value := range spec.Values {
				typed := spec.Type != nil && types.ExprString(spec.Type) == reasonType
				untyped := spec.Type == nil && strings.HasPrefix(spec.Names[i].Name, "Reason")
				if reason := stringIn(value); reason != "" && (typed || untyped) {
					s.add(reason, "is a reason")
				}
			}
		}
	}
	return s
}

var wildcard = regexp.MustCompile(`\{\w+\}`)

// listRoutes finds the console's calls of route(methods, path, ...). The name of a wildcard is no part of a URL.
func listRoutes(t *testing.T, b build) surface {
	s, positions := surface{}, token.NewFileSet()
	files := parse(t, positions, b.file("internal/console"))
	// Paths are sums of constants, which the checker works out even though it is given no imports.
	info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
	_, _ = (&types.Config{Error: func(error) {}}).Check("console", positions, files, info)
	for _, file := range files {
		for _, call := range nodes[*ast.CallExpr](file) {
			if types.ExprString(call.Fun) != "route" {
				continue
			}
			methods, path := info.Types[call.Args[0]].Value, info.Types[call.Args[1]].Value
			if methods == nil || path == nil {
				t.Fatalf("%s: the methods or the path of this route are not constant, so it cannot be listed", positions.Position(call.Pos()))
			}
			for method := range strings.FieldsSeq(constant.StringVal(methods)) {
				s.add(wildcard.ReplaceAllString(constant.StringVal(path), "{}"), "answers "+method)
			}
		}
	}
	return s
}
