package callprep

import (
	"strings"
	"testing"
)

func TestARepeatedChangeKeepsBytesAndDropsOnlySurplusMarkers(t *testing.T) {
	expand := strings.NewReplacer("MARKED", `{"content":[{"text":"\ud83d"},{"cachePoint":{}}]}`, "PLAIN", `{"content":[{"text":"\ud83d"}]}`).Replace
	list := func(text string) *node { return parsed([]byte(`{"m":[` + expand(text) + `]}`)).list("m") }
	for _, test := range []struct{ given, sent, now, want string }{
		{`1,2,3`, `MARKED,3`, `1,2,3,1e999`, `MARKED,3,1e999`},
		{`1,2`, `MARKED,MARKED,MARKED`, `1,2,MARKED,MARKED`, `PLAIN,PLAIN,PLAIN,MARKED,MARKED`},
		{`MARKED,2`, `2`, `PLAIN,2,MARKED`, `2,MARKED`},
		{`9007199254740992,2`, `2`, `9007199254740993,2`, `9007199254740993,2`},
		{`1,2,3`, `0`, `1,2`, `1,2`},
	} {
		now := list(test.now)
		repeatChange(now, now, list(test.given).children, list(test.sent).children)
		if got := string(now.appendTo(nil)); got != "["+expand(test.want)+"]" {
			t.Errorf("%v gave %s", test, got)
		}
	}
}
