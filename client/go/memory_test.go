package callprep

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	pb "callprep/v1"
)

func TestConversationsAreBoundedInBytesAndTheOldestGoesFirst(t *testing.T) {
	m, body := newMemory(), make([]byte, rules.ConversationBytes/4)
	note := func(history string, given []byte) {
		m.noteConversation(m.conversation("", []byte(history)), &prepared{stem: []byte(history), given: given})
	}
	for run := range 1000 {
		note(fmt.Sprintf("short %d.", run), nil)
	}
	if m.conversation("", []byte("short 0. More")) == nil {
		t.Error("a short run was forgotten")
	}
	for _, history := range []string{"b", "a", "d", "c", "c, again"} {
		note(history, body)
	}
	var left []string
	for _, each := range m.conversations {
		left = append(left, string(each.stem))
	}
	if got := fmt.Sprintf("%q", left); got != `["a" "c, again" "d"]` {
		t.Errorf("got %.200s", got)
	}
}

func TestPlainNamesAreForgottenBeforeAliases(t *testing.T) {
	m := newMemory()
	m.noteName(door{}, &pb.Routing{Name: "alias", Alias: true})
	for number := range rules.NameBytes / entryBytes {
		m.noteName(door{}, &pb.Routing{Name: fmt.Sprint(number)})
	}
	for name, wanted := range map[string]bool{"alias": true, "0": false, "9000": true} {
		if _, _, isKnown := m.findName(door{}, name); isKnown != wanted {
			t.Errorf("%s: known is %t", name, isKnown)
		}
	}
}

func TestAModelThatKeptFailingIsTriedFirstAgainAfterAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory()
		for range rules.FailuresInARow {
			m.noteHealth(callerAt{"key", "model"}, true)
		}
		before := m.failing("key")
		time.Sleep(time.Duration(rules.FailingSeconds) * time.Second)
		if after := m.failing("key"); len(before) != 1 || len(after) != 0 {
			t.Errorf("failing: %v, and then %v", before, after)
		}
	})
}
