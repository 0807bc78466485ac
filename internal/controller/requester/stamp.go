// Package requester works out which user caused a call, from the stamp that an admission policy
// puts on instances and bindings. Users can write annotations, so a stamp counts only where it can
// be shown that the policy wrote it.
package requester

import (
	"encoding/json"
	"strconv"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/chandler-catalog/chandler/osb"
)

// A Stamp says that one user made the requests numbered First to Last, which left the object at Generation.
type Stamp struct {
	First, Last, Generation int64
	User                    authenticationv1.UserInfo
}

// Parse reads the format that charts/chandler/files/policy/mutating/requester.yaml writes. A user who cannot be
// read is left empty.
func Parse(text string) (Stamp, bool) {
	var s Stamp
	fields := strings.SplitN(text, " ", 5)
	if len(fields) != 5 || fields[0] != "1" {
		return Stamp{}, false
	}
	for i, number := range []*int64{&s.First, &s.Last, &s.Generation} {
		var err error
		if *number, err = strconv.ParseInt(fields[i+1], 10, 64); err != nil {
			return Stamp{}, false
		}
	}
	if json.Unmarshal([]byte(fields[4]), &s.User) != nil {
		s.User = authenticationv1.UserInfo{}
	}
	return s, true
}

// Alone reports whether the user made every request after the one that was last answered, and at least one.
func (s Stamp) Alone(answered, generation int64) bool {
	return s.User.Username != "" && s.Generation == generation && s.First <= answered+1 && s.Last > answered
}

// Identity returns the user in the Kubernetes profile's form, which requires all four fields.
func (s Stamp) Identity() (osb.Identity, error) {
	user := struct {
		Username string              `json:"username"`
		UID      string              `json:"uid"`
		Groups   []string            `json:"groups"`
		Extra    map[string][]string `json:"extra"`
	}{s.User.Username, s.User.UID, append([]string{}, s.User.Groups...), map[string][]string{}}
	for key, values := range s.User.Extra {
		user.Extra[key] = append([]string{}, values...)
	}
	value, err := json.Marshal(user)
	return osb.Identity{Platform: "kubernetes", Value: value}, err
}
