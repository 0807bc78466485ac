package reconciler

import (
	"errors"
	"maps"
	"net/url"
	"slices"

	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/osb"
)

// These limit how much of a broker's reply is stored in a record.
const (
	maxText      = 512
	maxURL       = 2048
	maxToken     = 10_000
	maxWarnings  = 8
	maxEntries   = 32
	maxEntryText = 256
)

// sanitize shortens the texts of an outcome and redacts secrets from them, so that they can be stored and shown.
// The HTTP client cannot do this: it does not know which parameters are secret, and a compiled-in provider does not use it.
func sanitize(out lifecycle.Outcome, err error, secretsOf func() []string) lifecycle.Outcome {
	var secrets []string
	clean := func(s string, limit int) string {
		if s == "" {
			return ""
		}
		if secrets == nil {
			for _, secret := range secretsOf() {
				secrets = append(secrets, secret, text.Clean(secret, len(secret)))
			}
		}
		return text.Clean(text.Redact(s, secrets...), limit)
	}

	if err == nil && len([]rune(out.Result.Operation)) > maxToken {
		err = osb.Errorf(osb.Unknown, "the operation is longer than %d characters", maxToken)
	}
	if err != nil {
		safe := osb.Error{Description: err.Error()}
		if cause, ok := errors.AsType[*osb.Error](err); ok {
			safe = *cause
			safe.Description, safe.Err = (&osb.Error{Kind: cause.Kind, Description: cause.Description, Err: cause.Err}).Error(), nil
		}
		safe.Code, safe.Description = clean(safe.Code, maxEntryText), clean(safe.Description, maxText)
		return lifecycle.Outcome{Err: &safe}
	}

	out.Progress.Description = clean(out.Progress.Description, maxText)
	out.Maintenance = text.Clean(out.Maintenance, maxEntryText)
	warnings := slices.Clone(out.Result.Warnings)
	if out.Dashboard != "" {
		u, err := url.Parse(out.Dashboard)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || clean(out.Dashboard, maxURL) != out.Dashboard {
			out.Dashboard, warnings = "", append(warnings, "dashboard_url was left out: it is no plain http(s) URL, or it holds a secret")
		}
	}
	out.Result.Warnings = nil
	for _, warning := range warnings[:min(len(warnings), maxWarnings)] {
		out.Result.Warnings = append(out.Result.Warnings, clean(warning, maxEntryText))
	}
	if m := out.Metadata; m != nil {
		out.Metadata = &osb.InstanceMetadata{Labels: cleanEntries(m.Labels, clean), Attributes: cleanEntries(m.Attributes, clean)}
	}
	return out
}

// withoutCause splits a compiled-in provider's error into the part that tenants may see, and its internal
// cause, which is only logged. osb.NewHandler does the same for a provider that is served over HTTP.
func withoutCause(err error) (shown, cause error) {
	if err == nil {
		return nil, nil
	}
	typed, ok := errors.AsType[*osb.Error](err)
	if !ok {
		return osb.Errorf(osb.Unknown, "the provider failed; see the controller's log"), err
	}
	bare := *typed
	bare.Err = nil
	return &bare, typed.Err
}

func cleanEntries(entries map[string]string, clean func(string, int) string) map[string]string {
	if len(entries) == 0 {
		return nil
	}
	names := slices.Sorted(maps.Keys(entries))
	kept := map[string]string{}
	for _, name := range names[:min(len(names), maxEntries)] {
		kept[clean(name, maxEntryText)] = clean(entries[name], maxEntryText)
	}
	return kept
}
