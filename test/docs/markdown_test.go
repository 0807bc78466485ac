package docs

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	renderer "github.com/yuin/goldmark/renderer/html"
	"golang.org/x/net/html"
)

// page holds what a Markdown file links to, and the anchors that it offers.
type page struct {
	links   []string
	anchors map[string]bool
}

// parsePage renders GitHub's Markdown and reads the HTML, so that links and anchors written as HTML count too.
func parsePage(source []byte) (page, error) {
	var rendered bytes.Buffer
	markdown := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(renderer.WithUnsafe()))
	if err := markdown.Convert(source, &rendered); err != nil {
		return page{}, err
	}
	document, err := html.Parse(&rendered)
	if err != nil {
		return page{}, err
	}
	p := page{anchors: map[string]bool{}}
	for node := range document.Descendants() {
		if node.Type != html.ElementNode {
			continue
		}
		if slices.Contains([]string{"h1", "h2", "h3", "h4", "h5", "h6"}, node.Data) {
			p.addHeading(node)
		}
		for _, attribute := range node.Attr {
			switch attribute.Key {
			case "href", "src":
				p.links = append(p.links, attribute.Val)
			case "id", "name":
				p.anchors[attribute.Val] = true
			}
		}
	}
	return p, nil
}

// addHeading adds the anchor that GitHub gives a heading: its text in lower case, with hyphens for spaces and no other
// punctuation but hyphens and underscores. A repeated heading gets a number.
func (p page) addHeading(heading *html.Node) {
	var title strings.Builder
	for node := range heading.Descendants() {
		if node.Type == html.TextNode {
			title.WriteString(node.Data)
		}
	}
	base := strings.Map(func(r rune) rune {
		switch {
		case r == ' ' || r == '-':
			return '-'
		case unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit, unicode.Pc):
			return unicode.ToLower(r)
		}
		return -1
	}, title.String())
	anchor := base
	for n := 1; p.anchors[anchor]; n++ {
		anchor = fmt.Sprintf("%s-%d", base, n)
	}
	p.anchors[anchor] = true
}
