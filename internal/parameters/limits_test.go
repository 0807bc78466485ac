package parameters_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/internal/parameters"
)

func TestTooMuchTextIsRefusedBeforeItIsParsed(t *testing.T) {
	zeros := func(size int) parameters.Source {
		return parameters.Source{Name: "it", Data: []byte("a: [" + strings.Repeat("0,", size/2) + "]")}
	}
	for want, sources := range map[string][]parameters.Source{
		"it brings the text of the parameters to 977 KiB, and the limit is 512 KiB": {zeros(1_000_000)},
		"to 586 KiB, and the limit is 512 KiB":                                      {zeros(200_000), zeros(200_000), zeros(200_000)},
		"the limit for YAML is 256 KiB":                                             {zeros(300_000)},
	} {
		var err error
		allocations := testing.AllocsPerRun(1, func() { _, err = parameters.Merge(nil, sources) })
		if !strings.Contains(fmt.Sprint(err), want) || allocations > 1000 {
			t.Errorf("got %v after %.0f allocations, want %q after few", err, allocations, want)
		}
	}
}

func TestSourcesShareWhatAliasesMayExpandTo(t *testing.T) {
	var sources []parameters.Source
	for i := range 32 {
		text := fmt.Sprintf("a%d: [&a %s%s]", i, strings.Repeat("x", 1000), strings.Repeat(", *a", 100))
		sources = append(sources, parameters.Source{Name: fmt.Sprint("source ", i+1), Data: []byte(text)})
	}
	if _, err := parameters.Merge(nil, sources); !strings.HasPrefix(fmt.Sprint(err), "source 3 takes the parameters past the limit of 256 KiB") {
		t.Errorf("got %v", err)
	}
}
