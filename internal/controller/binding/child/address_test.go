package child

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/osb"
)

func replyOf(t *testing.T, text string) osb.Binding {
	t.Helper()
	var reply osb.Binding
	if err := json.Unmarshal([]byte(text), &reply); err != nil {
		t.Fatal(err)
	}
	return reply
}

func withURI(uri string) string { return fmt.Sprintf(`{"credentials":{"uri":%q}}`, uri) }

func (a address) String() string {
	var hosts []string
	for _, h := range a.hosts {
		text := h.name
		if text == "" {
			text = h.ip.String()
		}
		for _, p := range h.ports {
			text += fmt.Sprintf(" %d/%s", p.number, p.protocol)
		}
		hosts = append(hosts, text)
	}
	if a.unused > 0 {
		hosts = append(hosts, fmt.Sprint(a.unused, " unused"))
	}
	return strings.Join(hosts, ", ")
}

func TestTheAddressIsFoundInEndpointsThenHostThenURI(t *testing.T) {
	for name, c := range map[string]struct{ reply, want string }{
		"endpoints win":       {`{"endpoints":[{"host":"a.test","ports":["1"]}],"credentials":{"host":"b.test","port":2}}`, "a.test 1/TCP"},
		"a range":             {`{"endpoints":[{"host":"a.test","ports":["7000-7002","7001"]}]}`, "a.test 7000/TCP 7001/TCP 7002/TCP"},
		"the last port":       {`{"endpoints":[{"host":"a.test","ports":["65534-65535"]}]}`, "a.test 65534/TCP 65535/TCP"},
		"protocols":           {`{"endpoints":[{"host":"a.test","ports":["53"],"protocol":"all"},{"host":"A.test.","ports":["9"],"protocol":"UDP"}]}`, "a.test 53/TCP 53/UDP 9/UDP"},
		"both families":       {`{"endpoints":[{"host":"192.0.2.1","ports":["1"]},{"host":"[2001:DB8:0::1]","ports":["2"]}]}`, "192.0.2.1 1/TCP, 2001:db8::1 2/TCP"},
		"a name, then more":   {`{"endpoints":[{"host":"a.test","ports":["1"]},{"host":"b.test","ports":["2"]},{"host":"192.0.2.1","ports":["3"]}]}`, "a.test 1/TCP, 2 unused"},
		"an IP, then a name":  {`{"endpoints":[{"host":"192.0.2.1","ports":["1"]},{"host":"b.test","ports":["2"]}]}`, "192.0.2.1 1/TCP, 1 unused"},
		"host wins":           {`{"credentials":{"host":"a.test","port":1,"uri":"no URI"}}`, "a.test 1/TCP"},
		"hostname, text port": {`{"credentials":{"host":null,"hostname":"a.test","port":" 1"}}`, "a.test 1/TCP"},
		"port inside host":    {`{"credentials":{"host":"192.0.2.1:1, 192.0.2.2","port":2}}`, "192.0.2.1 1/TCP, 192.0.2.2 2/TCP"},
		"port from the URI":   {`{"credentials":{"host":"a.test","uri":"redis://b.test"}}`, "a.test 6379/TCP"},
		"no port":             {`{"credentials":{"host":"a.test"}}`, "a.test"},
		"bare IPv6":           {`{"credentials":{"host":"2001:db8::1","port":1}}`, "2001:db8::1 1/TCP"},
		"IPv4 in IPv6":        {`{"credentials":{"host":"::ffff:192.0.2.1","port":1}}`, "192.0.2.1 1/TCP"},
		"url":                 {`{"credentials":{"url":"HTTPS://a.test/x"}}`, "a.test 443/TCP"},
		"URI with a port":     {withURI("postgres://u:p@a.test:1/db?x=y"), "a.test 1/TCP"},
		"@ in the password":   {withURI("amqps://u:p@s:s@a.test"), "a.test 5671/TCP"},
		"URI with IPv6":       {withURI("mysql://u:p@[2001:db8::1]/db"), "2001:db8::1 3306/TCP"},
		"URI with hosts":      {withURI("mongodb://u:p@192.0.2.1:1,192.0.2.2/db"), "192.0.2.1 1/TCP, 192.0.2.2 27017/TCP"},
		"JDBC":                {withURI("jdbc:sqlserver://a.test;password=p"), "a.test 1433/TCP"},
		"an unknown scheme":   {withURI("odd://a.test"), "a.test"},
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := findAddress(replyOf(t, c.reply), true); err != nil || got.String() != c.want {
				t.Errorf("got %q, %v; want %q", got, err, c.want)
			}
		})
	}
}

func TestAnUnusableAddressIsExplainedWithoutItsPassword(t *testing.T) {
	ports := func(list string) string { return `{"endpoints":[{"host":"a.test","ports":[` + list + `]}]}` }
	for name, c := range map[string]struct{ reply, want string }{
		"nothing":              {`{}`, "no host, hostname, uri or url"},
		"loopback":             {`{"credentials":{"host":"127.0.0.1"}}`, "a loopback address, 127.0.0.1, which Kubernetes refuses"},
		"loopback in IPv6":     {withURI("redis://:hunter2@[::1]:1"), "a loopback address, ::1"},
		"localhost":            {`{"credentials":{"host":"localhost"}}`, "a loopback name"},
		"link-local":           {`{"credentials":{"host":"169.254.7.7"}}`, "a link-local address"},
		"link-local in a zone": {`{"credentials":{"host":"fe80::1%hunter2"}}`, "a link-local address, fe80::1,"},
		"unspecified":          {`{"credentials":{"host":"0.0.0.0"}}`, "the unspecified address"},
		"a mistyped IP":        {`{"credentials":{"host":"192.0.2.300"}}`, "neither a DNS name nor an IP address"},
		"a login in the host":  {`{"credentials":{"host":"hunter2@a.test"}}`, "neither a DNS name"},
		"an object for a host": {`{"credentials":{"host":{"x":"hunter2"}}}`, "neither a DNS name"},
		"too many hosts":       {`{"credentials":{"host":"` + strings.Repeat("a.test,", maxHosts) + `a.test"}}`, "more than 100 hosts"},
		"a vast range":         {ports(`"1-65535"`), "more than 100 ports; list the ports in spec.expose.service.ports"},
		"vast over two hosts":  {`{"endpoints":[{"host":"192.0.2.1","ports":["1-60"]},{"host":"192.0.2.2","ports":["61-120"]}]}`, "more than 100 ports"},
		"a backward range":     {ports(`"9-1"`), "neither a number"},
		"port zero":            {ports(`"0"`), "neither a number"},
		"past the last port":   {ports(`"65536"`), "neither a number"},
		"a protocol":           {`{"endpoints":[{"host":"a.test","ports":["1"],"protocol":"hunter2"}]}`, "other than tcp, udp and all"},
		"no scheme":            {withURI("u:hunter2@a.test"), "no scheme"},
		"a login and no host":  {withURI("db://u:hunter2"), "neither a number"},
		"a slash in the login": {withURI("db://u:p@hunter2/x@a.test"), "cannot be told from its password"},
		"@ in a JDBC password": {withURI("jdbc:sqlserver://a.test;password=p@hunter2"), "cannot be told from its password"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := findAddress(replyOf(t, c.reply), true)
			if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("got %q, %v; want an error that says %q and no password", got, err, c.want)
			}
		})
	}
}

func TestTheBrokersPortsAreNotReadWhenTheSpecListsItsOwn(t *testing.T) {
	got, err := findAddress(replyOf(t, `{"endpoints":[{"host":"a.test","ports":["1-65535"]}]}`), false)
	if err != nil || got.String() != "a.test" {
		t.Errorf("got %q, %v", got, err)
	}
}
