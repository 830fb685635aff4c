package callprep

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "callprep/v1"
)

// A history is the encoded messages that a stream holds, and what the server has made of them. It
// never changes.
type history struct {
	texts []string
	// By index: what stands in the place of a message that is gone or rewritten.
	changes map[int][]string
	edits   map[int][]*pb.Edit
	// The last answer's report, without its edits.
	totals *pb.Report
	pins   *pb.Pins
}

// shared counts the messages at the start of texts that are those held.
func (h history) shared(texts []string) (count int) {
	for count < min(len(h.texts), len(texts)) && h.texts[count] == texts[count] {
		count++
	}
	return count
}

// after gives what the stream holds once it has kept keep messages and gone on to texts.
func (h history) after(
	keep int, texts []string, answer *pb.PruneStreamResponse, apply func(string, *pb.Rewrite) ([]string, error),
) (next history, err error) {
	report := answer.GetReport()
	next = history{texts, below(h.changes, keep), below(h.edits, keep), report, answer.GetPins()}
	for _, index := range answer.GetChanges().GetRestored() {
		delete(next.changes, int(index))
		delete(next.edits, int(index))
	}
	for index, rewrite := range rewrites(answer.GetChanges()) {
		next.changes[index], next.edits[index] = nil, nil
		if rewrite != nil {
			if next.changes[index], err = apply(texts[index], rewrite); err != nil {
				return next, err
			}
		}
	}
	for _, edit := range report.GetEdits() {
		index := int(edit.GetMessageIndex())
		next.edits[index] = append(next.edits[index], edit)
	}
	report.Edits = nil
	return next, nil
}

func below[V any](byIndex map[int]V, end int) map[int]V {
	kept := make(map[int]V, len(byIndex))
	for index, value := range byIndex {
		if index < end {
			kept[index] = value
		}
	}
	return kept
}

// report gives the report that a unary call would.
func (h history) report() *pb.Report {
	report := proto.CloneOf(h.totals)
	for _, index := range slices.Sorted(maps.Keys(h.edits)) {
		for _, edit := range h.edits[index] {
			report.Edits = append(report.Edits, proto.CloneOf(edit))
		}
	}
	return report
}

// pinsFor gives the pins for a new stream of texts, where this history no longer fits to be replayed.
// They move with their messages if the caller has gone on from the pruned list: that is, if more of
// the untouched messages stand at their pruned places than at their old ones.
func (h history) pinsFor(texts []string) *pb.Pins {
	places, votesForPruned := make([]int, len(h.texts)+1), 0
	for index, text := range h.texts {
		forms, changed := h.changes[index]
		if !changed {
			forms = []string{text}
			if place := places[index]; place < len(texts) && texts[place] == text {
				votesForPruned++
			}
			if index < len(texts) && texts[index] == text {
				votesForPruned--
			}
		}
		places[index+1] = places[index] + len(forms)
	}
	if votesForPruned <= 0 {
		return h.pins
	}
	moved := &pb.Pins{Moved: true}
	for _, pin := range h.pins.GetMessages() {
		if forms, changed := h.changes[int(pin)]; !changed || len(forms) > 0 {
			known := min(int(pin), len(h.texts))
			moved.Messages = append(moved.Messages, uint32(places[known]+int(pin)-known))
		}
	}
	return moved
}
