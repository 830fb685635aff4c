package callprep

import (
	"strings"
	"testing"
	"testing/iotest"
)

func TestOnlyAStreamsOpeningIsReadHoweverItIsSplit(t *testing.T) {
	const opening, failed = "event: ping\r\ndata: {}\r\n\r\n: wait\r\n\r\n", "event: error\r\ndata: {}\r\n\r\n"
	for next, wanted := range map[string]string{failed: failed, "data: content\n\n": ""} {
		held, failure, err := readOpening(iotest.OneByteReader(strings.NewReader(opening + next + failed)))
		if string(held) != opening+next || string(failure) != wanted || err != nil {
			t.Errorf("got %q, %q, %v", held, failure, err)
		}
	}
}
