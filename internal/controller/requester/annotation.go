// Package requester determines which user caused a call, from the annotation that an admission policy puts on instances and
// bindings. Users can write annotations too, so one is trusted only if the policy provably wrote it.
package requester

import (
	"encoding/json"
	"strconv"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/chandler-catalog/chandler/osb"
)

// An Annotation records that one user made the requests numbered First to Last, which left the object at Generation.
type Annotation struct {
	First, Last, Generation int64
	User                    authenticationv1.UserInfo
}

// Parse reads the format that charts/chandler/files/policy/mutating/requester.yaml writes. It leaves User empty if that part is malformed.
func Parse(text string) (Annotation, bool) {
	var a Annotation
	fields := strings.SplitN(text, " ", 5)
	if len(fields) != 5 || fields[0] != "1" {
		return Annotation{}, false
	}
	for i, number := range []*int64{&a.First, &a.Last, &a.Generation} {
		var err error
		if *number, err = strconv.ParseInt(fields[i+1], 10, 64); err != nil {
			return Annotation{}, false
		}
	}
	if json.Unmarshal([]byte(fields[4]), &a.User) != nil {
		a.User = authenticationv1.UserInfo{}
	}
	return a, true
}

// SoleRequester reports whether the user made every request after the last fulfilled one, and at least one.
func (a Annotation) SoleRequester(fulfilled, generation int64) bool {
	return a.User.Username != "" && a.Generation == generation && a.First <= fulfilled+1 && a.Last > fulfilled
}

// Identity returns the user in the Kubernetes profile's form, which requires all four fields.
func (a Annotation) Identity() (osb.Identity, error) {
	user := struct {
		Username string              `json:"username"`
		UID      string              `json:"uid"`
		Groups   []string            `json:"groups"`
		Extra    map[string][]string `json:"extra"`
	}{a.User.Username, a.User.UID, append([]string{}, a.User.Groups...), map[string][]string{}}
	for key, values := range a.User.Extra {
		user.Extra[key] = append([]string{}, values...)
	}
	value, err := json.Marshal(user)
	return osb.Identity{Platform: "kubernetes", Value: value}, err
}
