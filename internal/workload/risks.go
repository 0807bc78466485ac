package workload

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/text"
)

const (
	// DefaultOverlap is how long old credentials stay valid once applications have the new ones.
	DefaultOverlap = time.Hour
	// mountDelay is how long a kubelet with default settings may take to update a mounted Secret: its sync
	// period of a minute, up to half as much again in jitter, and some time for its cache.
	mountDelay = 2 * time.Minute
)

// Overlap returns a binding's spec.rotation.overlap, or its default.
func Overlap(b *v1.ServiceBinding) time.Duration {
	if r := b.Spec.Rotation; r != nil && r.Overlap != nil {
		return r.Overlap.Duration
	}
	return DefaultOverlap
}

// RestartsAll reports whether a binding's spec.restartAll is true.
func RestartsAll(b *v1.ServiceBinding) bool { return b.Spec.RestartAll != nil && *b.Spec.RestartAll }

// UsersOf returns those of the workloads that use a binding's Secret, and says which of them the binding restarts.
// Those that it does not restart come first.
//
// spec.restartAll leaves out a workload that another controller owns, because that controller may undo the restart.
func UsersOf(b *v1.ServiceBinding, workloads []Summary) []v1.SecretUser {
	var users []v1.SecretUser
	for _, w := range workloads {
		if use := w.Secrets[SecretName(b)]; use != "" {
			restarted := slices.Contains(b.Spec.Restart, w.Workload) || RestartsAll(b) && !w.Managed
			users = append(users, v1.SecretUser{Workload: w.Workload, Reads: use, Restarted: restarted})
		}
	}
	rank := map[bool]int{false: 0, true: 1}
	slices.SortFunc(users, func(a, b v1.SecretUser) int {
		return cmp.Or(rank[a.Restarted]-rank[b.Restarted], cmp.Compare(a.Reads, b.Reads), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return users
}

// SecretName returns the name of the Secret that holds a binding's credentials now, which during a rename is the old one.
func SecretName(b *v1.ServiceBinding) string {
	if held := b.Status.Binding; held != nil {
		return held.Name
	}
	return naming.SecretNameOf(b)
}

// A Risk is a way in which a rotation would leave running pods with revoked credentials.
type Risk struct {
	Reason        condition.Reason
	Message, Cure string
}

func (r Risk) String() string { return r.Message + ". " + r.Cure }

// Risks returns the risks that a rotation of a binding holds for the users of its Secret.
func Risks(b *v1.ServiceBinding, users []v1.SecretUser) (risks []Risk) {
	if b.Spec.RestartAll != nil && !*b.Spec.RestartAll {
		return nil // The user has taken charge of restarts.
	}
	var readAtStart, mounted []string
	for _, user := range users {
		switch {
		case user.Restarted:
		case user.Reads == v1.SecretUseFiles:
			mounted = append(mounted, Describe(user.Workload))
		default:
			readAtStart = append(readAtStart, Describe(user.Workload))
		}
	}
	if len(readAtStart) > 0 {
		cure := "To restart every workload that uses the Secret: " + RestartAllCommand(b)
		if RestartsAll(b) {
			cure = "spec.restartAll leaves out a workload that another controller owns; name it in spec.restart"
		}
		risks = append(risks, Risk{condition.NotRestarted,
			"a rotation will leave " + text.ShortList(readAtStart) + " with revoked credentials, because the pods read the Secret only when they start and are not restarted", cure})
	}
	if overlap := Overlap(b); len(mounted) > 0 && overlap < mountDelay {
		risks = append(risks, Risk{condition.OverlapTooShort,
			fmt.Sprintf("the overlap of %s is too short for %s, because a mounted Secret can take %d minutes to update", overlap, text.ShortList(mounted), int(mountDelay.Minutes())),
			"Raise spec.rotation.overlap, or have the pods restarted with spec.restartAll or spec.restart"})
	}
	return risks
}

// RestartAllCommand returns the command that sets a binding's spec.restartAll.
func RestartAllCommand(b *v1.ServiceBinding) string {
	return fmt.Sprintf(`kubectl patch servicebindings.chandler.dev %s -n %s --type merge -p '{"spec":{"restartAll":true}}'`, b.Name, b.Namespace)
}
