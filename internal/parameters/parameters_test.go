package parameters_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/chandler-catalog/chandler/internal/parameters"
)

func file(data string) parameters.Source {
	return parameters.Source{Name: "the file", Data: []byte(data)}
}

func secret(path, data string) parameters.Source {
	return parameters.Source{Name: "the Secret", Secret: true, Path: path, Data: []byte(data)}
}

func merge(t *testing.T, inline string, sources ...parameters.Source) parameters.Set {
	t.Helper()
	set, err := parameters.Merge([]byte(inline), sources)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func TestValuesReachTheBrokerAsTheyWereWritten(t *testing.T) {
	for written, want := range map[string]string{
		`no`: `"no"`, `on`: `"on"`, `Y`: `"Y"`, `true`: `true`, `False`: `false`, `"true"`: `"true"`,
		`010`: `"010"`, `0x1F`: `"0x1F"`, `1_000`: `"1_000"`, `+4930123`: `"+4930123"`, `12:30`: `"12:30"`, `.inf`: `".inf"`,
		`0`: `0`, `-7`: `-7`, `1.10`: `1.10`, `-.5`: `-0.5`, `1e3`: `1e3`, `'12'`: `"12"`, `!!str 12`: `"12"`,
		`123456789012345678901234567890`: `123456789012345678901234567890`, `2030-01-02`: `"2030-01-02"`,
		`~`: `null`, ``: `null`, `"null"`: `"null"`, `a<b&c`: `"a<b&c"`, "|\n  12\n": `"12\n"`, `[]`: `[]`, `{on: 1, 010: 2}`: `{"010":2,"on":1}`,
	} {
		if got := merge(t, "", file("v: "+written)).Values["v"]; string(got) != want {
			t.Errorf("%s became %s, want %s", written, got, want)
		}
	}
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const want = `{"id":9007199254740993,"tags":["é"]}`
	wide := []byte{0xFF, 0xFE}
	for _, unit := range utf16.Encode([]rune(want)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, data := range []string{
		want, "\uFEFF" + want, string(wide), "{\r\n\t\"tags\": [\"\\u00e9\"],\r\n\t\"id\": 9007199254740993\r\n}\r\n",
		"---\r\n# sizes\r\nid: 9007199254740993\r\ntags:\r\n- é\r\n---\r\n", "{id: 9007199254740993, tags: [é]}",
		"<<: [{id: 1}, {tags: [é]}]\nid: 9007199254740993",
	} {
		if got := merge(t, "", file(data)).JSON(); string(got) != want {
			t.Errorf("%q became %s", data, got)
		}
	}
}

func TestNoParametersAreLeftOut(t *testing.T) {
	for _, data := range []string{"", "\n", "# none\n", "{}", "null", "---\n"} {
		if got := merge(t, "{}", file(data)).JSON(); got != nil {
			t.Errorf("%q became %s", data, got)
		}
	}
}

func TestSourcesMergeAndSecretsAreTracked(t *testing.T) {
	set := merge(t, `{"admin":{"user":"root"},"peers":[{"host":"a"}]}`,
		file("base: &b {size: 1}\ncopy: *b"), secret("/admin/password", "hunter2\r\n"), secret("/peers/0/a~1b", "007"),
		secret("", `{"admin":{"pin":1234},"copy":{"keys":["k1"]}}`))
	const want = `{"admin":{"password":"hunter2","pin":1234,"user":"root"},"base":{"size":1},"copy":{"keys":["k1"],"size":1},"peers":[{"a/b":"007","host":"a"}]}`
	if got := set.JSON(); string(got) != want {
		t.Errorf("got %s", got)
	}
	if diff := cmp.Diff([]string{"007", "1234", "hunter2", "k1"}, slices.Sorted(slices.Values(set.Secrets))); diff != "" {
		t.Error(diff)
	}
	for pointer, want := range map[string]bool{
		"/admin/password": true, "/copy/keys/0": true, "/peers/0/a~1b": true, "/admin/user": false, "/admin/pins": false,
	} {
		if set.IsSecret(pointer) != want {
			t.Errorf("IsSecret(%s) is not %v", pointer, want)
		}
	}
	if got := set.Without("admin", "copy", "peers").JSON(); string(got) != `{"base":{"size":1}}` || string(set.JSON()) != want {
		t.Errorf("Without gave %s, and left %s", got, set.JSON())
	}
}

func TestAFileGetsAdviceThatSuitsAFile(t *testing.T) {
	for data, ending := range map[string]string{"size=3": `"name: value"`, "a: b: c": "correct it", "a: caf\xe9": "save it as UTF-8"} {
		if _, err := parameters.Merge(nil, []parameters.Source{{File: true, Data: []byte(data)}}); !strings.HasSuffix(fmt.Sprint(err), ending) {
			t.Errorf("%q: got %v, want it to end in %q", data, err, ending)
		}
	}
}

func TestBadInputNamesTheSourceAndTheCauseButNoValue(t *testing.T) {
	bomb := "a0: &a0 [hunter2]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for _, test := range []struct{ path, data, want string }{
		{"", "hunter2", "give it a path"},
		{"", `["hunter2"]`, "not a JSON or YAML object"},
		{"", "a: 1\nb: hunter2: x", "line 2"},
		{"", "a: *hunter2", "neither JSON nor YAML"},
		{"", "a: !hunter2", "in quotes"},
		{"", "a: hunter2\n---\nb: 2", "several YAML documents"},
		{"", "a: 1\na: hunter2", "repeats a key on line 2"},
		{"", "{\"a\": {\"a\": \"a\"},\n\"a\": \"hunter2\"}", "repeats a key on line 2"},
		{"", "{\n\"a\": 1 // hunter2\n}", "not valid JSON (see line 2)"},
		{"", `{“a”: “hunter2”}`, "straight quotes"},
		{"", "[hunter2]: 1", "not text"},
		{"", "<<: hunter2", "<<"},
		{"", bomb, "256 KiB"},
		{"", "a: &hunter2 [*hunter2]", "each YAML alias counted"},
		{"", "size: hunter2", "sets /size, which is already set"},
		{"/pw", "hunter2\xff", "base64"},
		{"/size", "hunter2", "sets /size, which is already set"},
		{"/size/unit", "hunter2", "sets /size, which is already set"},
		{"/list/1/pw", "hunter2", `no item "1"`},
		{"pw", "hunter2", "start with a slash"},
	} {
		_, err := parameters.Merge([]byte(`{"size":1,"list":[{}]}`), []parameters.Source{secret(test.path, test.data)})
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "the Secret ") || !strings.Contains(got, test.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%.40q at %q: got %q, want %q", test.data, test.path, got, test.want)
		}
	}
}

func TestLimitsAreExact(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat(`{"a": `, depth) + "1" + strings.Repeat("}", depth) }
	inYAML := func(depth int) string { return strings.ReplaceAll(nested(depth), `"`, "") }
	sized := func(size int) string { return `{"a":"` + strings.Repeat("x", size-len(`{"a":""}`)) + `"}` }
	for _, test := range []struct {
		make  func(int) string
		limit int
		want  string
	}{{nested, parameters.MaxDepth, "100 deep"}, {inYAML, parameters.MaxDepth, "100 deep"}, {sized, parameters.MaxBytes, "256 KiB"}} {
		merge(t, test.make(test.limit))
		if _, err := parameters.Merge([]byte(test.make(test.limit+1)), nil); !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}

func TestOnlyAContradictionIsADifference(t *testing.T) {
	set := merge(t, `{"size":10,"tls":{"on":true},"zones":["a","b"]}`, secret("/pw", "hunter2"))
	for reported, want := range map[string][]string{
		``: nil, `null`: nil, `[]`: nil, `{}`: nil, `{"size":1e1,"extra":1,"pw":"***","tls":{}}`: nil,
		`{"size":20,"tls":{"on":false}}`:  {"/size", "/tls/on"},
		`{"zones":["a","c"]}`:             {"/zones/1"},
		`{"zones":["a"],"tls":{"on":{}}}`: {"/tls/on", "/zones"},
	} {
		if diff := cmp.Diff(want, set.Differences(json.RawMessage(reported))); diff != "" {
			t.Errorf("%s: %s", reported, diff)
		}
	}
}

func FuzzMergedParametersReadBackUnchanged(f *testing.F) {
	for _, seed := range []string{`{"a":[1,{"b":"c"}]}`, "a: &x {b: 010}\nc: {<<: *x}", "--- !!map\n? a\n", "---\n...\n", `{"a`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		set, err := parameters.Merge(nil, []parameters.Source{file(data)})
		if err != nil {
			return
		}
		if again := merge(t, string(set.JSON())).JSON(); string(again) != string(set.JSON()) {
			t.Errorf("%s became %s", set.JSON(), again)
		}
	})
}
