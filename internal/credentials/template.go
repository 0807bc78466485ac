package credentials

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"text/template/parse"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/osb"
)

// templateName is the same for all, so that no key shapes the errors that are taken apart here.
const templateName = "secret"

var (
	parseError = regexp.MustCompile(`(?s)^template: secret:(\d+): (.*)`)
	runError   = regexp.MustCompile(`^template: secret:(\d+):(\d+): `)
	noEntry    = regexp.MustCompile(`no entry for key "([^"]*)"$`)
)

// A fault is a cause that is safe to show. The errors of text/template are not: they quote values.
type fault string

func (f fault) Error() string { return string(f) }

// Check reports the first template that does not parse.
func Check(templates map[string]v1.SecretTemplate) error {
	for _, key := range slices.Sorted(maps.Keys(templates)) {
		if _, err := new(run).compile(key, string(templates[key])); err != nil {
			return err
		}
	}
	return nil
}

// addTemplates runs the templates, which share one allowance of steps and bytes.
func addTemplates(data map[string][]byte, templates map[string]v1.SecretTemplate, reply osb.Binding) error {
	if len(templates) == 0 {
		return nil
	}
	r, err := newRun(reply)
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(templates)) {
		t, err := r.compile(key, string(templates[key]))
		if err != nil {
			return err
		}
		out := &output{run: r, text: []byte{}}
		if err := t.Execute(out, r.reply["credentials"]); err != nil {
			return r.explain(key, err)
		}
		data[key] = out.text
	}
	return nil
}

// output collects one value.
type output struct {
	run  *run
	text []byte
}

func (o *output) Write(p []byte) (int, error) {
	if o.run.written += len(p); o.run.written > maxValue {
		return 0, errTooLong
	}
	o.text = append(o.text, p...)
	return len(p), nil
}

func (r *run) compile(key, source string) (*template.Template, error) {
	r.source = source
	t, err := template.New(templateName).Option("missingkey=error").Funcs(r.functions()).Parse(source)
	if err != nil {
		// No credential has been seen yet, so the text is safe.
		if m := parseError.FindStringSubmatch(err.Error()); m != nil {
			return nil, fmt.Errorf("template %q, line %s: %s", key, m[1], strings.ReplaceAll(m[2], templateName+":", "line "))
		}
		return nil, fmt.Errorf("template %q: %w", key, err)
	}
	var g guard
	if g.list(t.Root); g.call != nil || len(t.Templates()) > 1 {
		line := 1
		if g.call != nil {
			line = g.call.Line
		}
		return nil, fmt.Errorf("template %q, line %d: define, block and template are not allowed, since they can call themselves", key, line)
	}
	return t.Funcs(template.FuncMap{showFunction: r.show, loopFunction: r.loop}), nil
}

// explain keeps the position of a failure, and as much of its cause as is known to be safe.
func (r *run) explain(key string, err error) error {
	where := fmt.Sprintf("template %q", key)
	if m := runError.FindStringSubmatch(err.Error()); m != nil {
		offset, _ := strconv.Atoi(m[2])
		where += fmt.Sprintf(", line %s, column %d", m[1], offset+1)
	}
	cause, ok := errors.AsType[fault](err)
	if m := noEntry.FindStringSubmatch(err.Error()); !ok && m != nil {
		cause = r.missing(m[1])
	} else if !ok {
		cause = "a value has no such field, or a function got the wrong number or kind of arguments"
	}
	return fmt.Errorf("%s: %w", where, cause)
}

// missing names a key only if the template spells it out: one that was computed may be a credential.
func (r *run) missing(key string) fault {
	what := "such key"
	if strings.Contains(r.source, key) {
		what = fmt.Sprintf("key %.64q", key)
	}
	return fault("there is no " + what + `; correct the name, or add | default "VALUE"`)
}

// The functions that only a guard calls. They are unknown when a template is parsed.
const (
	showFunction = "_show"
	loopFunction = "_loop"
)

// A guard rewrites a template so that every loop pays for its steps before it starts, every value
// is printed exactly, and a key that has a default may be missing.
type guard struct {
	// nodes counts what has been visited. Outside loops, no node runs twice.
	nodes int
	// call is a use of another template.
	call *parse.TemplateNode
}

func (g *guard) list(list *parse.ListNode) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		g.nodes++
		switch n := node.(type) {
		case *parse.ActionNode:
			if g.value(n.Pipe); len(n.Pipe.Decl) == 0 {
				n.Pipe.Cmds = append(n.Pipe.Cmds, command(n.Pos, showFunction))
			}
		case *parse.IfNode:
			g.branch(&n.BranchNode)
		case *parse.WithNode:
			g.branch(&n.BranchNode)
		case *parse.RangeNode:
			before := g.nodes
			g.branch(&n.BranchNode)
			size := g.nodes - before
			weight := &parse.NumberNode{NodeType: parse.NodeNumber, Pos: n.Pos, IsInt: true, Int64: int64(size), Text: strconv.Itoa(size)}
			n.Pipe.Cmds = append(n.Pipe.Cmds, command(n.Pos, loopFunction, weight))
		case *parse.TemplateNode:
			g.call = n
		}
	}
}

func (g *guard) branch(n *parse.BranchNode) {
	g.value(n.Pipe)
	g.list(n.List)
	g.list(n.ElseList)
}

func (g *guard) value(node parse.Node) {
	g.nodes++
	switch n := node.(type) {
	case *parse.ChainNode:
		g.value(n.Node)
	case *parse.PipeNode:
		for i, cmd := range n.Cmds {
			if calls(cmd, "default") && i > 0 {
				n.Cmds[i-1] = lenient(n.Cmds[i-1])
			} else if calls(cmd, "default") && len(cmd.Args) == 3 {
				arg := cmd.Args[2]
				inner := lenient(&parse.CommandNode{NodeType: parse.NodeCommand, Pos: arg.Position(), Args: []parse.Node{arg}})
				cmd.Args[2] = &parse.PipeNode{NodeType: parse.NodePipe, Pos: inner.Pos, Cmds: []*parse.CommandNode{inner}}
			}
			for _, arg := range cmd.Args {
				g.value(arg)
			}
		}
	}
}

// lenient turns a look-up that fails on a missing key into a call of get, which does not.
func lenient(cmd *parse.CommandNode) *parse.CommandNode {
	if calls(cmd, "index") {
		return command(cmd.Pos, "get", cmd.Args[1:]...)
	}
	if len(cmd.Args) != 1 {
		return cmd
	}
	var args []parse.Node
	var path []string
	switch n := cmd.Args[0].(type) {
	case *parse.FieldNode:
		args, path = append(args, &parse.DotNode{NodeType: parse.NodeDot, Pos: n.Pos}), n.Ident
	case *parse.VariableNode:
		args, path = append(args, &parse.VariableNode{NodeType: parse.NodeVariable, Pos: n.Pos, Ident: n.Ident[:1]}), n.Ident[1:]
	case *parse.ChainNode:
		args, path = append(args, n.Node), n.Field
	case *parse.PipeNode:
		n.Cmds[len(n.Cmds)-1] = lenient(n.Cmds[len(n.Cmds)-1])
		return cmd
	default:
		return cmd
	}
	for _, name := range path {
		args = append(args, &parse.StringNode{NodeType: parse.NodeString, Pos: cmd.Pos, Quoted: strconv.Quote(name), Text: name})
	}
	return command(cmd.Pos, "get", args...)
}

func calls(cmd *parse.CommandNode, function string) bool {
	name, ok := cmd.Args[0].(*parse.IdentifierNode)
	return ok && name.Ident == function
}

func command(pos parse.Pos, function string, args ...parse.Node) *parse.CommandNode {
	name := parse.NewIdentifier(function).SetPos(pos)
	return &parse.CommandNode{NodeType: parse.NodeCommand, Pos: pos, Args: append([]parse.Node{name}, args...)}
}
