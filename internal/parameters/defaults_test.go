package parameters

import (
	"strings"
	"testing"
)

func TestDefaultsFillInWhatIsLeftOut(t *testing.T) {
	for _, test := range []struct{ name, given, defaults, want string }{
		{"nothing given", ``, `{"b": {"z": 1, "a": 2}}`, `{"b":{"a":2,"z":1}}`},
		{"no defaults", `{"a":1}`, ``, `{"a":1}`},
		{"what is given wins", `{"a":0,"b":false}`, `{"a":1,"b":true,"c":"x"}`, `{"a":0,"b":false,"c":"x"}`},
		{"at any depth", `{"a":{"b":{"c":1}}}`, `{"a":{"b":{"c":2,"d":3},"e":4}}`, `{"a":{"b":{"c":1,"d":3},"e":4}}`},
		{"a list or a null is given", `{"a":[],"b":null}`, `{"a":[1],"b":{"c":1}}`, `{"a":[],"b":null}`},
		{"an object over a plain value", `{"a":{"b":1}}`, `{"a":7}`, `{"a":{"b":1}}`},
		{"numbers stay exact", `{"a":{"m":9007199254740993}}`, `{"a":{"n":9007199254740995}}`, `{"a":{"m":9007199254740993,"n":9007199254740995}}`},
	} {
		t.Run(test.name, func(t *testing.T) {
			given, err := Merge([]byte(test.given), nil)
			if err != nil {
				t.Fatal(err)
			}
			before := string(given.JSON())
			got, err := given.WithDefaults([]byte(test.defaults))
			if err != nil || string(got.JSON()) != test.want {
				t.Errorf("got %s, %v; want %s", got.JSON(), err, test.want)
			}
			if after := string(given.JSON()); after != before {
				t.Errorf("the given set became %s", after)
			}
		})
	}
}

func TestUnusableDefaultsAreRefused(t *testing.T) {
	for defaults, want := range map[string]string{
		`[1]`: "not a JSON object",
		`{"a":"` + strings.Repeat("x", MaxBytes) + `"}`: "the limit is 256 KiB",
	} {
		if _, err := (Set{}).WithDefaults([]byte(defaults)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want it to say %q", err, want)
		}
	}
}
