package callprep

import (
	_ "embed"
	"encoding/json"
	"regexp"
	"strconv"
)

//go:embed rules.json
var rulesJSON []byte

// rules are what an adapter must know while callprep is down. The Python client's rules.py explains each.
var rules struct {
	Routes []route
	APIs   map[string]struct {
		History string
		Recall  recallRule
	}
	VersionHeader, BetaHeader                                string
	PortableHeaders, PortableQuery, CacheMarkers, KeyHeaders []string
	StreamedPath, FailoverStatus, HostState, HostReasoning   *regexp.Regexp
	EventEnd, ErrorEvent, OpeningEvent                       *regexp.Regexp
	FailuresInARow, MaxCacheMarkers                          int
	FailingSeconds, FailureMemorySeconds                     float64
	MaxOpeningBytes, MaxErrorBytes                           int64
	ConversationBytes, NameBytes                             int
}

// A route is a kind of request that names a model. A model call has no Kind.
type route struct {
	Path      *regexp.Regexp // Its group, if it has one, is the model.
	API, Kind string
}

type recallRule struct {
	CallName, CallID, ResultID, Output string
	Value                              json.RawMessage
}

func init() {
	if err := json.Unmarshal(rulesJSON, &rules); err != nil {
		panic(err)
	}
}

// failsOver says whether, after an attempt with this status, another model may do better.
func failsOver(status uint32) bool {
	return rules.FailoverStatus.MatchString(strconv.Itoa(int(status)))
}
