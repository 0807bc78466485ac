package actions

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// EnvironmentOptions control how a Secret's keys become variable names. The zero value keeps the keys, as envFrom does.
type EnvironmentOptions struct {
	Prefix string
	// Upper turns private-key into PRIVATE_KEY.
	Upper bool
}

var (
	notInVariable = regexp.MustCompile(`[^A-Z0-9_]`)
	// unsafeVariable matches the variables that tell shells, loaders and runtimes where to load code from or send traffic to.
	unsafeVariable = regexp.MustCompile(`(?i)^(PATH|PATHEXT|COMSPEC|HOME|SHELL|SHELLOPTS|ENV|IFS|CDPATH|ZDOTDIR|PS[0-4]|PROMPT_COMMAND|EDITOR|VISUAL|PAGER|` +
		`TMPDIR|KUBECONFIG|CLASSPATH|GCONV_PATH|GOFLAGS|GOPROXY|GOROOT|PSQLRC|SSL_CERT_(FILE|DIR)|(HTTPS?|ALL|NO)_PROXY|NODE_(OPTIONS|PATH|EXTRA_CA_CERTS)|` +
		`(LD|DYLD|BASH|GIT|XDG|_?JAVA|JDK|NPM_CONFIG|DOTNET)_.*|(PYTHON|PERL|RUBY).*)$`)
)

// Environment returns a binding's credentials as variables, and a warning for each that it leaves out. The broker chooses
// the keys, so an unsafe variable is kept only if the binding's own template sets it.
func Environment(binding *v1.ServiceBinding, data map[string][]byte, opts EnvironmentOptions) (variables map[string]string, warnings []string, err error) {
	variables = map[string]string{}
	keyOf := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		name := key
		if opts.Upper {
			name = notInVariable.ReplaceAllString(strings.ToUpper(key), "_")
		}
		name = opts.Prefix + name
		_, templated := binding.Spec.Secret.Template[key]
		switch other, taken := keyOf[name]; {
		case taken && variables[name] != string(data[key]):
			return nil, nil, fmt.Errorf("the keys %q and %q would both be the variable %s; leave out --upper, or name one in spec.secret.omit", other, key, name)
		case bytes.IndexByte(data[key], 0) >= 0:
			warnings = append(warnings, fmt.Sprintf("%s is left out: it holds a zero byte, which no variable can", name))
		case unsafeVariable.MatchString(name) && !templated:
			warnings = append(warnings, fmt.Sprintf("%s is left out: it could make the program run the broker's code; to get it under another name, pass --prefix", name))
		default:
			variables[name], keyOf[name] = string(data[key]), key
		}
	}
	return variables, warnings, nil
}
