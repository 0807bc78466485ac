package record

import (
	"cmp"
	"fmt"
	"time"

	"github.com/google/uuid"
)

// idSpace is the UUIDv5 name space of every id. Changing it would lose every service.
var idSpace = uuid.NewSHA1(uuid.NameSpaceDNS, []byte("chandler.dev"))

// A Seed is the part of an id that the object's own namespace and name do not give.
type Seed struct {
	Cluster string `json:"cluster"`
	UID     string `json:"uid"`
	Count   int    `json:"n"`
}

// ID returns the id under which the broker knows a resource. It is computed, never stored, so
// that no edit of a record can reach another object's service.
func (r *Record) ID(res *Resource) string {
	if res.Adopted != "" {
		return res.Adopted
	}
	return mint(r.Holder, res.Seed)
}

// mint encodes its parts without ambiguity: a namespace and a name hold no slash, and the parts
// that a user could choose come after them.
func mint(h Holder, s Seed) string {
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

// UnclaimedCluster returns another cluster that minted one of the ids, unless self's has claimed the record.
// Whoever edits a holder cannot edit a seed, which would change the id.
func (r *Record) UnclaimedCluster(self Holder, key []byte) (cluster string) {
	for _, res := range r.Resources {
		if res.Adopted == "" && res.Seed.Cluster != self.Cluster && r.Claim != ClaimOf(self, key) {
			return cmp.Or(res.Seed.Cluster, "with no id")
		}
	}
	return ""
}

// ClaimOf returns the proof of a claim, which only the holder of the controller's key can make.
func ClaimOf(self Holder, key []byte) string {
	return Fingerprinter{Key: key}.sum("claim", self.Cluster, self.Namespace, self.Name)
}

// Reattach makes self the holder of a restored or claimed record. Anything may have happened since
// the backup, so what was in flight is looked into, never carried on with.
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

// Adopt makes an id that exists the current resource, with no call.
func (r *Record) Adopt(id string, sent Request, now time.Time) {
	r.Resources = []Resource{{
		Adopted: id, Role: Current, State: Exists, Health: Unverified, Sent: sent, Created: StoredTime(now),
	}}
}

// StoredTime keeps stored times short, and equal to themselves after a round trip.
func StoredTime(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }
