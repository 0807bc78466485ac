package osb

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

func readDamage(o object) Damage {
	return Damage{
		InstanceUnusable:   !o.bool("instance_usable", true),
		UpdateUnrepeatable: !o.bool("update_repeatable", true),
	}
}

// readDashboardURL keeps only web addresses, because the value is shown as a link.
func readDashboardURL(o object) string {
	s := strings.TrimSpace(o.string("dashboard_url"))
	if s == "" {
		return ""
	}
	if u, err := url.Parse(s); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		o.drop("dashboard_url", "is not an http or https URL")
		return ""
	}
	return s
}

func readInstanceMetadata(o object) *InstanceMetadata {
	metadata := o.object("metadata")
	if metadata.fields == nil {
		return nil
	}
	return &InstanceMetadata{Labels: readPairs(metadata, "labels"), Attributes: readPairs(metadata, "attributes")}
}

func readPairs(parent object, name string) map[string]string {
	o := parent.object(name)
	if o.fields == nil {
		return nil
	}
	pairs := make(map[string]string, len(o.fields))
	for _, key := range slices.Sorted(maps.Keys(o.fields)) {
		if value, ok := scalar(o.fields[key]); ok {
			pairs[key] = value
		} else {
			parent.drop(fmt.Sprintf("%s[%.64q]", name, key), "is not a string, number or boolean")
		}
	}
	return pairs
}

func readBinding(o object) (Binding, error) {
	if got := typeOf(o.fields["credentials"]); got != jsonObject && got != jsonNull {
		return Binding{}, fmt.Errorf("the reply's credentials are %s instead of an object", got)
	}
	metadata := o.object("metadata")
	b := Binding{
		Credentials:     o.raw("credentials", jsonObject),
		Metadata:        BindingMetadata{ExpiresAt: readTime(metadata, "expires_at"), RenewBefore: readTime(metadata, "renew_before")},
		SyslogDrainURL:  o.string("syslog_drain_url"),
		RouteServiceURL: o.string("route_service_url"),
		VolumeMounts:    o.raw("volume_mounts", jsonArray),
	}
	for i, raw := range o.elements("endpoints") {
		name := fmt.Sprintf("endpoints[%d]", i)
		if !o.is(name, raw, jsonObject) {
			continue
		}
		if endpoint, ok := readEndpoint(o.child(raw, name+".")); ok {
			b.Endpoints = append(b.Endpoints, endpoint)
		} else {
			o.drop(name, "needs a host, a valid port, and the protocol tcp, udp or all")
		}
	}
	return b, nil
}

func readTime(o object, name string) time.Time {
	s := o.string(name)
	if s == "" {
		return time.Time{}
	}
	// RFC 3339 allows a lower-case T and Z. An offset can move a time out of the years that it can write.
	t, err := time.Parse(time.RFC3339, strings.ToUpper(s))
	if t = t.UTC(); err != nil || t.Year() < 0 || t.Year() > 9999 {
		o.drop(name, "is not an RFC 3339 time")
		return time.Time{}
	}
	return t
}

func readEndpoint(o object) (Endpoint, bool) {
	e := Endpoint{Host: o.string("host"), Protocol: strings.ToLower(o.string("protocol"))}
	for i, raw := range o.elements("ports") {
		if port, _ := scalar(raw); validPorts(port) {
			e.Ports = append(e.Ports, port)
		} else {
			o.drop(fmt.Sprintf("ports[%d]", i), "is not a port or a range of ports")
		}
	}
	return e, e.Host != "" && len(e.Ports) > 0 && slices.Contains([]string{"", "tcp", "udp", "all"}, e.Protocol)
}

func validPorts(s string) bool {
	first, last, isRange := strings.Cut(s, "-")
	if !isRange {
		last = first
	}
	low, errLow := strconv.ParseUint(first, 10, 16)
	high, errHigh := strconv.ParseUint(last, 10, 16)
	return errLow == nil && errHigh == nil && 0 < low && low <= high
}
