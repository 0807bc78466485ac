package console

import "testing"

func TestEveryTemplateParses(t *testing.T) {
	if _, err := parsePages(new(Server).functions()); err != nil {
		t.Fatal(err)
	}
}
