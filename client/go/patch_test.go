package callprep

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestPatchChangesOnlyWhatItNames(t *testing.T) {
	for _, test := range []struct{ message, patch, want string }{
		{`{"\ud83d": 1.0, "a": [1e999, 0], "b": { }}`, `[{"op":"remove","path":"/0/a/1"}]`, `[{"\ud83d":1.0,"a":[1e999],"b":{ }}]`},
		{` {"a/~":1,"b":2}`, `[{"op":"replace","path":"/0/a~1~0","value":null}]`, `[{"a/~":null,"b":2}]`},
		{`[1,2,3]`, `[{"op":"move","from":"/0/2","path":"/0/0"},{"op":"add","path":"/0/-","value":4}]`, `[[3,1,2,4]]`},
		{`{"a":1,"b":2,"a":3}`, `[{"op":"remove","path":"/0/a"},{"op":"add","path":"/1","value":{}}]`, `[{"b":2} {}]`},
	} {
		got, err := patched([]json.RawMessage{json.RawMessage(test.message)}, test.patch)
		if err != nil || fmt.Sprintf("%s", got) != test.want {
			t.Errorf("%s gave %s, %v", test.patch, got, err)
		}
	}
}

func TestPatchThatDoesNotFitIsAnError(t *testing.T) {
	for _, patch := range []string{`[{"op":"remove","path":"/0/b"}]`, `[{"op":"add","path":"/0/a/b"}]`, `[{"op":"copy"}]`, `{`} {
		if got, err := patched([]json.RawMessage{json.RawMessage(`{"a":1}`)}, patch); err == nil {
			t.Errorf("%s gave %s", patch, got)
		}
	}
}
