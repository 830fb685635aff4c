// What an adapter remembers is of one conversation, one name or one destination, and is bounded in bytes.

package callprep

import (
	"bytes"
	"cmp"
	"container/list"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	pb "callprep/v1"
)

const entryBytes = 1024 // What an entry costs beside its content.

// A door is where the application sends a call. One name may lead to different places from each.
type door struct {
	baseURL string
	route   *route
	version string
}

// A prepared request is a body as the application gave it, and as callprep made it. An SDK does not say
// which conversation it belongs to, so it is filed under its stem: the start of its history.
type prepared struct {
	door              door
	routingKey        string
	stem, given, sent []byte
	answer            *pb.AdaptCallResponse // Without its body.
	channel           *grpc.ClientConn
}

func (p *prepared) destination() *pb.Destination {
	return p.answer.Routing.Destinations[p.answer.Destination]
}

func byStem(a, b *prepared) int {
	return cmp.Or(cmp.Compare(a.routingKey, b.routingKey), bytes.Compare(a.stem, b.stem))
}

type knownName struct {
	isAlias  bool
	routings map[door]*pb.Routing
}

// A callerAt is an application's key at a destination. Failures are counted for each, since quotas are.
type callerAt struct{ caller, destination string }

type failures struct {
	inARow int
	last   time.Time
}

type memory struct {
	mu                   sync.Mutex
	conversations        []*prepared // In the order of byStem, in which a history comes right after its stem.
	conversationAges     ages[*prepared]
	names                map[string]knownName
	plainAges, aliasAges ages[string]
	failures             map[callerAt]failures
}

func newMemory() *memory {
	return &memory{names: map[string]knownName{}, failures: map[callerAt]failures{}}
}

// conversation gives the request that a history goes on from, or nil.
func (m *memory) conversation(routingKey string, history []byte) *prepared {
	m.mu.Lock()
	defer m.mu.Unlock()
	place, exact := slices.BinarySearchFunc(m.conversations, &prepared{routingKey: routingKey, stem: history}, byStem)
	if !exact {
		place--
	}
	if place < 0 || m.conversations[place].routingKey != routingKey || !bytes.HasPrefix(history, m.conversations[place].stem) {
		return nil
	}
	return m.conversations[place]
}

// noteConversation files latest in place of earlier, and of any request with the same stem.
func (m *memory) noteConversation(earlier, latest *prepared) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.forget(earlier)
	place, taken := slices.BinarySearchFunc(m.conversations, latest, byStem)
	if taken {
		m.forget(m.conversations[place])
	}
	m.conversations = slices.Insert(m.conversations, place, latest)
	m.conversationAges.add(latest, entryBytes+cap(latest.given)+cap(latest.sent)+2*proto.Size(latest.answer))
	for m.conversationAges.bytes > rules.ConversationBytes {
		m.forget(m.conversationAges.oldest())
	}
}

func (m *memory) forget(old *prepared) {
	if m.conversationAges.remove(old) {
		place, _ := slices.BinarySearchFunc(m.conversations, old, byStem)
		m.conversations = slices.Delete(m.conversations, place, place+1)
	}
}

// findName gives where a name leads from this door, or nil, and what is known of it from any door.
func (m *memory) findName(door door, name string) (routing *pb.Routing, isAlias, isKnown bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	known, isKnown := m.names[name]
	return known.routings[door], known.isAlias, isKnown
}

// noteName keeps where a name leads. Aliases are the last to be forgotten.
func (m *memory) noteName(from door, routing *pb.Routing) {
	m.mu.Lock()
	defer m.mu.Unlock()
	known, ok := m.names[routing.Name]
	if !ok || known.isAlias != routing.Alias {
		known = knownName{routing.Alias, map[door]*pb.Routing{}}
	}
	known.routings[from], m.names[routing.Name] = routing, known
	size := 0
	for _, each := range known.routings {
		size += entryBytes + 2*proto.Size(each)
	}
	m.plainAges.remove(routing.Name)
	m.aliasAges.remove(routing.Name)
	if routing.Alias {
		m.aliasAges.add(routing.Name, size)
	} else {
		m.plainAges.add(routing.Name, size)
	}
	for _, ages := range []*ages[string]{&m.plainAges, &m.aliasAges} {
		for ages.bytes > 0 && m.plainAges.bytes+m.aliasAges.bytes > rules.NameBytes {
			delete(m.names, ages.oldest())
			ages.remove(ages.oldest())
		}
	}
}

func (m *memory) noteHealth(at callerAt, failed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if failed {
		m.failures[at] = failures{m.failures[at].inARow + 1, time.Now()}
	} else {
		delete(m.failures, at)
	}
}

// failing gives the destinations to try last.
func (m *memory) failing(caller string) (destinations []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for at, each := range m.failures {
		if age := time.Since(each.last).Seconds(); age > rules.FailureMemorySeconds {
			delete(m.failures, at)
		} else if at.caller == caller && each.inARow >= rules.FailuresInARow && age < rules.FailingSeconds {
			destinations = append(destinations, at.destination)
		}
	}
	return destinations
}

// ages keeps keys in the order in which they were added, and the sum of their sizes.
type ages[K comparable] struct {
	order   list.List
	entries map[K]aged
	bytes   int
}

type aged struct {
	place *list.Element
	bytes int
}

func (a *ages[K]) add(key K, size int) {
	if a.entries == nil {
		a.entries = map[K]aged{}
	}
	a.entries[key] = aged{a.order.PushBack(key), size}
	a.bytes += size
}

func (a *ages[K]) remove(key K) bool {
	entry, ok := a.entries[key]
	if ok {
		a.order.Remove(entry.place)
		a.bytes -= entry.bytes
		delete(a.entries, key)
	}
	return ok
}

func (a *ages[K]) oldest() K { return a.order.Front().Value.(K) }
