package record

import (
	"cmp"
	"fmt"
	"time"

	"github.com/google/uuid"
)

// idSpace is the UUIDv5 namespace of every id. Changing it would change the ids, and so lose every service.
var idSpace = uuid.NewSHA1(uuid.NameSpaceDNS, []byte("chandler.dev"))

// A Seed is what an id is derived from, besides the object's namespace and name: the cluster id, the object's uid and
// [Record.IDCount] at the time that the id was generated.
type Seed struct {
	Cluster string `json:"cluster"`
	UID     string `json:"uid"`
	Count   int    `json:"n"`
}

// ID returns the id under which the broker knows a resource. A generated id is not stored, but derived from the
// holder's namespace and name each time, so that editing a seed cannot produce another object's id.
func (r *Record) ID(res *Resource) string {
	if res.Adopted != "" {
		return res.Adopted
	}
	return deriveID(r.Holder, res.Seed)
}

// deriveID hashes an unambiguous encoding of its inputs: a namespace and a name cannot contain a slash, and the parts
// that a user could forge come after them.
func deriveID(h Holder, s Seed) string {
	name := fmt.Appendf(nil, "%s/%s/%d/%d:%s/%s", h.Namespace, h.Name, s.Count, len(s.Cluster), s.Cluster, s.UID)
	return uuid.NewSHA1(idSpace, name).String()
}

// Relation is how an object relates to the holder of the record that it carries.
type Relation int

const (
	// Own is the holder itself.
	Own Relation = iota
	// Restored has the holder's cluster, namespace and name, and another uid.
	Restored
	// OtherCluster has the holder's namespace and name, in another cluster.
	OtherCluster
	// Copy has another namespace or name.
	Copy
)

// RelationTo returns how self relates to the record's holder.
func (r *Record) RelationTo(self Holder) Relation {
	switch h := r.Holder; {
	case h.Namespace != self.Namespace || h.Name != self.Name:
		return Copy
	case h.Cluster != self.Cluster:
		return OtherCluster
	case h.UID != self.UID:
		return Restored
	}
	return Own
}

// UnclaimedCluster returns the id of another cluster in which one of the record's ids was generated. It returns "" if
// there is none, or if self has claimed the record. It checks the seeds and not the holder, because a user can edit
// the holder, but cannot edit a seed without changing the id.
func (r *Record) UnclaimedCluster(self Holder, key []byte) (cluster string) {
	for _, res := range r.Resources {
		if res.Adopted == "" && res.Seed.Cluster != self.Cluster && r.Claim != ClaimOf(self, key) {
			return cmp.Or(res.Seed.Cluster, "with no id")
		}
	}
	return ""
}

// ClaimOf returns the value of [Record.Claim] for an object. It cannot be computed without the fingerprint key.
func ClaimOf(self Holder, key []byte) string {
	return Fingerprinter{Key: key}.sum("claim", self.Cluster, self.Namespace, self.Name)
}

// Reattach makes self the holder of a restored or claimed record. Anything may have happened at the broker since the
// backup, so the current resource becomes unverified, an update that was in flight becomes a resync, and an
// unfinished provision is polled before it is repeated.
func (r *Record) Reattach(self Holder) {
	r.Holder = self
	kept := r.Resources[:0]
	for _, res := range r.Resources {
		res.Backoff = nil
		if op := res.Operation; op != nil && op.Action != Create {
			res.Operation = nil
		}
		switch {
		case res.Role == Current:
			res.NeedsResync, res.OtherPlan = res.NeedsResync || res.Change != nil, r.OtherPlanOf(&res)
			res.State, res.Health, res.Change, res.Sending = Exists, Unverified, nil, nil
		case res.Role == Candidate && !res.Live():
			continue
		case res.Role == Candidate && res.Stage == "" && res.Operation == nil && r.Instance.ID == "":
			res.Stage = StagePoll
		}
		kept = append(kept, res)
	}
	r.Resources = kept
}

// Adopt makes an id that already exists at the broker the record's only resource. It starts as unverified.
func (r *Record) Adopt(id string, sent Request, now time.Time) {
	r.Resources = []Resource{{
		Adopted: id, Role: Current, State: Exists, Health: Unverified, Sent: sent, Created: StoredTime(now),
	}}
}

// StoredTime truncates a time to the form that a record stores, so that it is short and is unchanged by encoding.
func StoredTime(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }
