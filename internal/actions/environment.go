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

// Naming says how the keys of a Secret become variables. The zero value keeps them, as envFrom does.
type Naming struct {
	Prefix string
	// Upper turns private-key into PRIVATE_KEY.
	Upper bool
}

var (
	notInVariable = regexp.MustCompile(`[^A-Z0-9_]`)
	// steering matches the variables by which shells, loaders and runtimes find code, or their way out of the machine.
	steering = regexp.MustCompile(`(?i)^(PATH|PATHEXT|COMSPEC|HOME|SHELL|SHELLOPTS|ENV|IFS|CDPATH|ZDOTDIR|PS[0-4]|PROMPT_COMMAND|EDITOR|VISUAL|PAGER|` +
		`TMPDIR|KUBECONFIG|CLASSPATH|GCONV_PATH|GOFLAGS|GOPROXY|GOROOT|PSQLRC|SSL_CERT_(FILE|DIR)|(HTTPS?|ALL|NO)_PROXY|NODE_(OPTIONS|PATH|EXTRA_CA_CERTS)|` +
		`(LD|DYLD|BASH|GIT|XDG|_?JAVA|JDK|NPM_CONFIG|DOTNET)_.*|(PYTHON|PERL|RUBY).*)$`)
)

// Environment returns a binding's credentials as variables, and a warning for each that it leaves out.
// A broker chooses the keys, so one that would steer the program counts only if the binding's template sets it.
func Environment(binding *v1.ServiceBinding, data map[string][]byte, naming Naming) (variables map[string]string, warnings []string, err error) {
	variables = map[string]string{}
	keyOf := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		name := key
		if naming.Upper {
			name = notInVariable.ReplaceAllString(strings.ToUpper(key), "_")
		}
		name = naming.Prefix + name
		_, templated := binding.Spec.Secret.Template[key]
		switch other, taken := keyOf[name]; {
		case taken && variables[name] != string(data[key]):
			return nil, nil, fmt.Errorf("the keys %q and %q would both be the variable %s; leave out --upper, or name one in spec.secret.omit", other, key, name)
		case bytes.IndexByte(data[key], 0) >= 0:
			warnings = append(warnings, fmt.Sprintf("%s is left out: it holds a zero byte, which no variable can", name))
		case steering.MatchString(name) && !templated:
			warnings = append(warnings, fmt.Sprintf("%s is left out: it could make the program run the broker's code; to get it under another name, pass --prefix", name))
		default:
			variables[name], keyOf[name] = string(data[key]), key
		}
	}
	return variables, warnings, nil
}
