package callprep

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "callprep/v1"
)

// A history holds the unpruned messages of one stream, encoded, and what the server has made of
// them. A copy of one may change without changing the original.
type history struct {
	sent []string
	pins []uint32
	// By index: what stands in the place of a message that is gone or rewritten.
	changed map[int][]string
	edits   map[int][]*pb.Edit
	// The last pruned list, and the index of the message that each entry stands for.
	pruned  []string
	origins []int

	restartFromPruned bool
	// The caller keeps the pruned list and appends to it.
	followsPruned bool
}

// record takes in an answer, and gives the report that a unary call would.
func (h *history) record(
	response *pb.PruneStreamResponse, fresh bool, apply func(string, *pb.Rewrite) ([]string, error),
) (*pb.Report, error) {
	changed, edits := map[int][]string{}, map[int][]*pb.Edit{}
	if !fresh {
		changed, edits = maps.Clone(h.changed), maps.Clone(h.edits)
	}
	for _, index := range response.GetChanges().GetRestored() {
		delete(changed, int(index))
		delete(edits, int(index))
	}
	for index, rewrite := range rewrites(response.GetChanges()) {
		changed[index], edits[index] = nil, nil
		if rewrite != nil {
			var err error
			if changed[index], err = apply(h.sent[index], rewrite); err != nil {
				return nil, err
			}
		}
	}
	report := response.GetReport()
	for _, edit := range report.GetEdits() {
		index := int(edit.GetMessageIndex())
		edits[index] = append(edits[index], edit)
	}

	report.Edits, h.pruned, h.origins = nil, nil, nil
	for index := range h.sent {
		forms, edited := changed[index]
		if !edited {
			forms = h.sent[index : index+1]
		}
		for _, form := range forms {
			h.pruned, h.origins = append(h.pruned, form), append(h.origins, index)
		}
		for _, edit := range edits[index] {
			report.Edits = append(report.Edits, proto.CloneOf(edit))
		}
	}
	h.changed, h.edits, h.restartFromPruned = changed, edits, response.GetRestartFromPruned()
	return report, nil
}

// expected gives the list that the caller most likely appends to.
func (h *history) expected() []string {
	if h.followsPruned {
		return h.pruned
	}
	return h.sent
}

// places says where each message stands untouched in the pruned list, or -1.
func (h *history) places() []int {
	places := slices.Repeat([]int{-1}, len(h.sent))
	for place, index := range h.origins {
		if _, edited := h.changed[index]; !edited {
			places[index] = place
		}
	}
	return places
}

// pinsInPruned gives the pins for a history that starts with the pruned list.
func (h *history) pinsInPruned() (moved []uint32) {
	for _, pin := range h.pins {
		if int(pin) >= len(h.sent) {
			moved = append(moved, pin-uint32(len(h.sent))+uint32(len(h.pruned)))
		}
		place, _ := slices.BinarySearch(h.origins, int(pin))
		for ; place < len(h.origins) && h.origins[place] == int(pin); place++ {
			moved = append(moved, uint32(place))
		}
	}
	return moved
}
