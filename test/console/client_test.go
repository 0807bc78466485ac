package console

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html"
)

// A client reads the console's pages as a browser with no script does.
type client struct {
	*console
	http *http.Client
}

// stranger returns a client that was not let in.
func (c *console) stranger() *client {
	jar, err := cookiejar.New(nil)
	c.e.Must(err)
	return &client{c, &http.Client{Jar: jar}}
}

// enter uses the console's address.
func (c *console) enter() *client {
	c.e.T.Helper()
	user := c.stranger()
	user.send(c.address, nil).want(http.StatusOK, "Marketplace")
	return user
}

// A page is an answer of the console's.
type page struct {
	client *client
	status int
	header http.Header
	url    string
	source string
	root   *html.Node
}

func (c *client) get(path string) *page {
	c.e.T.Helper()
	return c.send(c.at(path), nil)
}

// send gets a URL, or posts a form to it, with headers given as names and values in turn.
func (c *client) send(address string, form url.Values, headers ...string) *page {
	c.e.T.Helper()
	method := http.MethodGet
	if form != nil {
		method, headers = http.MethodPost, append(headers, "Content-Type", "application/x-www-form-urlencoded")
	}
	request, err := http.NewRequestWithContext(c.e.T.Context(), method, address, strings.NewReader(form.Encode()))
	c.e.Must(err)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := c.http.Do(request)
	c.e.Must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	c.e.Must(err)
	p := &page{client: c, status: response.StatusCode, header: response.Header, url: response.Request.URL.String(), source: string(body)}
	p.root, err = html.Parse(strings.NewReader(p.source))
	c.e.Must(err)
	return p
}

// want fails the test unless the page has a status and shows all the texts.
func (p *page) want(status int, texts ...string) *page {
	p.client.e.T.Helper()
	shown := strings.Join(strings.Fields(textOf(p.root)), " ")
	if p.status != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(shown, text) }) {
		p.client.e.T.Fatalf("%s: want status %d and %q, got %d: %s", p.url, status, texts, p.status, shown)
	}
	return p
}

func (p *page) all(elements ...string) (found []*html.Node) {
	for n := range p.root.Descendants() {
		if n.Type == html.ElementNode && slices.Contains(elements, n.Data) {
			found = append(found, n)
		}
	}
	return found
}

func textOf(n *html.Node) string {
	var text strings.Builder
	for d := range n.Descendants() {
		if d.Type == html.TextNode {
			text.WriteString(d.Data)
		}
	}
	return text.String()
}

func attribute(n *html.Node, name string) (value string, present bool) {
	if i := slices.IndexFunc(n.Attr, func(a html.Attribute) bool { return a.Key == name }); i >= 0 {
		return n.Attr[i].Val, true
	}
	return "", false
}

// form returns what the page's form sends, with these names and values in turn entered.
func (p *page) form(entries ...string) url.Values {
	form := url.Values{}
	for _, n := range p.all("input", "textarea", "option") {
		name, _ := attribute(n, "name")
		value, valued := attribute(n, "value")
		kind, _ := attribute(n, "type")
		sent := true
		switch {
		case n.Data == "textarea":
			value = textOf(n)
		case n.Data == "option":
			name, _ = attribute(n.Parent, "name")
			_, sent = attribute(n, "selected")
		case kind == "checkbox":
			if _, sent = attribute(n, "checked"); !valued {
				value = "on"
			}
		}
		if sent {
			form.Add(name, value)
		}
	}
	for pair := range slices.Chunk(entries, 2) {
		form.Set(pair[0], pair[1])
	}
	return form
}

func (p *page) submit(entries ...string) *page {
	p.client.e.T.Helper()
	return p.client.send(p.url, p.form(entries...), "Origin", p.client.origin)
}
