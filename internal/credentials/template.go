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

// templateName is the name of every template, so that a Secret key cannot confuse the patterns below.
const templateName = "secret"

var (
	parseError = regexp.MustCompile(`(?s)^template: secret:(\d+): (.*)`)
	runError   = regexp.MustCompile(`^template: secret:(\d+):(\d+): `)
	noEntry    = regexp.MustCompile(`no entry for key "([^"]*)"$`)
)

// A safeError can be shown to users. The errors of text/template cannot, because they quote values.
type safeError string

func (f safeError) Error() string { return string(f) }

// Check reports the first template that does not parse.
func Check(templates map[string]v1.SecretTemplate) error {
	for _, key := range slices.Sorted(maps.Keys(templates)) {
		if _, err := new(renderer).compile(key, string(templates[key])); err != nil {
			return err
		}
	}
	return nil
}

// addTemplates runs the templates and adds their output to data. The limits apply to all of them together.
func addTemplates(data map[string][]byte, templates map[string]v1.SecretTemplate, reply osb.Binding) error {
	if len(templates) == 0 {
		return nil
	}
	r, err := newRenderer(reply)
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(templates)) {
		t, err := r.compile(key, string(templates[key]))
		if err != nil {
			return err
		}
		out := &output{renderer: r, text: []byte{}}
		if err := t.Execute(out, r.reply["credentials"]); err == nil {
			data[key] = out.text
		} else if !errors.Is(err, errNoValue) {
			return r.explain(key, err)
		}
	}
	return nil
}

// output collects one value.
type output struct {
	renderer *renderer
	text     []byte
}

func (o *output) Write(p []byte) (int, error) {
	if o.renderer.written += len(p); o.renderer.written > maxValue {
		return 0, errTooLong
	}
	o.text = append(o.text, p...)
	return len(p), nil
}

func (r *renderer) compile(key, source string) (*template.Template, error) {
	r.source = source
	t, err := template.New(templateName).Option("missingkey=error").Funcs(r.functions()).Parse(source)
	if err != nil {
		// No credential has been seen yet, so the text is safe.
		if m := parseError.FindStringSubmatch(err.Error()); m != nil {
			return nil, fmt.Errorf("template %q, line %s: %s", key, m[1], strings.ReplaceAll(m[2], templateName+":", "line "))
		}
		return nil, fmt.Errorf("template %q: %w", key, err)
	}
	var g rewriter
	if g.list(t.Root); g.call != nil || len(t.Templates()) > 1 {
		line := 1
		if g.call != nil {
			line = g.call.Line
		}
		return nil, fmt.Errorf("template %q, line %d: define, block and template are not allowed, since they can call themselves", key, line)
	}
	return t.Funcs(template.FuncMap{textFunction: r.toText, loopFunction: r.chargeLoop}), nil
}

// explain keeps the position of a failure, and as much of its cause as is known to be safe.
func (r *renderer) explain(key string, err error) error {
	where := fmt.Sprintf("template %q", key)
	if m := runError.FindStringSubmatch(err.Error()); m != nil {
		offset, _ := strconv.Atoi(m[2])
		where += fmt.Sprintf(", line %s, column %d", m[1], offset+1)
	}
	cause, ok := errors.AsType[safeError](err)
	if m := noEntry.FindStringSubmatch(err.Error()); !ok && m != nil {
		cause = r.missing(m[1])
	} else if !ok {
		cause = "a value has no such field, or a function got the wrong number or kind of arguments"
	}
	return fmt.Errorf("%s: %w", where, cause)
}

// missing returns the error for a missing key. It names the key only if that appears in the template's text, because
// a computed key may be a credential.
func (r *renderer) missing(key string) safeError {
	what := "such key"
	if strings.Contains(r.source, key) {
		what = fmt.Sprintf("key %.64q", key)
	}
	return safeError("there is no " + what + `; correct the name, or add | default "VALUE"`)
}

// The functions that a rewriter inserts. They are added after parsing, so a template cannot call them itself.
const (
	textFunction = "_show"
	loopFunction = "_loop"
)

// A rewriter changes a parsed template so that each loop is charged before it starts, each value is printed with
// toText, and a key that has a default or is optional may be missing.
type rewriter struct {
	// nodes counts what has been visited. Outside loops, no node runs twice.
	nodes int
	// call is a use of another template.
	call *parse.TemplateNode
}

func (g *rewriter) list(list *parse.ListNode) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		g.nodes++
		switch n := node.(type) {
		case *parse.ActionNode:
			if g.value(n.Pipe); len(n.Pipe.Decl) == 0 {
				n.Pipe.Cmds = append(n.Pipe.Cmds, command(n.Pos, textFunction))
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

func (g *rewriter) branch(n *parse.BranchNode) {
	g.value(n.Pipe)
	g.list(n.List)
	g.list(n.ElseList)
}

func (g *rewriter) value(node parse.Node) {
	g.nodes++
	switch n := node.(type) {
	case *parse.ChainNode:
		g.value(n.Node)
	case *parse.PipeNode:
		for i, cmd := range n.Cmds {
			if (calls(cmd, "default") || calls(cmd, "optional")) && i > 0 {
				n.Cmds[i-1] = lenient(n.Cmds[i-1])
			} else if calls(cmd, "default") && len(cmd.Args) == 3 {
				cmd.Args[2] = lenientArgument(cmd.Args[2])
			}
			if calls(cmd, "optional") {
				for j, arg := range cmd.Args[1:] {
					cmd.Args[1+j] = lenientArgument(arg)
				}
			}
			for _, arg := range cmd.Args {
				g.value(arg)
			}
		}
	}
}

func lenientArgument(arg parse.Node) parse.Node {
	inner := lenient(&parse.CommandNode{NodeType: parse.NodeCommand, Pos: arg.Position(), Args: []parse.Node{arg}})
	return &parse.PipeNode{NodeType: parse.NodePipe, Pos: inner.Pos, Cmds: []*parse.CommandNode{inner}}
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
