package broker

import (
	"maps"
	"sync"

	"github.com/chandler-catalog/chandler/internal/catalog"
)

// mirror knows what a broker's classes and plans should be, as one sum each. That tells the loop's
// own writes from other people's, and the event that reports an edit or a deletion carries the
// last good object, so putting it right needs neither the catalog in memory nor a call.
type mirror struct {
	mu sync.Mutex
	// sums is nil until the entries are known.
	sums map[entryKey]catalog.Sum
	// removed holds the entries that are kept only for their users.
	removed entries
	damage  damage
}

// damage is what others have done to a broker's entries.
type damage struct {
	// repairs holds the last good form of entries that were edited or deleted.
	repairs entries
	// strays says that there are entries that should not exist.
	strays bool
	// lost says that an entry is wrong, and only the broker knows better.
	lost bool
}

// expect replaces all that the mirror knows.
func (m *mirror) expect(wanted entries) {
	sums := make(map[entryKey]catalog.Sum, len(wanted))
	removed := entries{}
	for key, e := range wanted {
		sums[key] = sumOf(e)
		if _, _, isRemoved := describe(e); isRemoved {
			removed[key] = e.DeepCopyObject().(entry) // A pointer into a list would keep all of it alive.
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sums, m.removed, m.damage = sums, removed, damage{}
}

// keep expects one more entry, which is marked removed.
func (m *mirror) keep(e entry) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sums[keyOf(e)], m.removed[keyOf(e)] = sumOf(e), e
}

// drop stops expecting an entry, before it is deleted.
func (m *mirror) drop(key entryKey) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.sums, key)
	delete(m.removed, key)
	delete(m.damage.repairs, key)
}

func (m *mirror) known() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sums != nil
}

// offers says whether an entry is in the broker's catalog.
func (m *mirror) offers(key entryKey) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, expected := m.sums[key]
	_, removed := m.removed[key]
	return expected && !removed
}

func (m *mirror) kept() entries {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.removed)
}

// observe takes a change to an entry, where before or after may be nil, and says whether it did damage.
func (m *mirror) observe(key entryKey, before, after entry) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	want, expected := m.sums[key]
	switch {
	case m.sums == nil:
		return false
	case !expected:
		m.damage.strays = m.damage.strays || after != nil
		return after != nil
	case after != nil && sumOf(after) == want:
		delete(m.damage.repairs, key)
		return false
	case before != nil && sumOf(before) == want:
		m.damage.add(damage{repairs: entries{key: before}})
	case m.damage.repairs[key] == nil:
		m.damage.lost = true
	}
	return true
}

// takeDamage hands over the damage. What cannot be mended must be given back.
func (m *mirror) takeDamage() damage {
	m.mu.Lock()
	defer m.mu.Unlock()
	d := m.damage
	m.damage = damage{}
	return d
}

func (m *mirror) giveBack(d damage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.damage.add(d)
}

func (d *damage) add(more damage) {
	if d.repairs == nil {
		d.repairs = entries{}
	}
	maps.Copy(d.repairs, more.repairs)
	d.strays, d.lost = d.strays || more.strays, d.lost || more.lost
}
