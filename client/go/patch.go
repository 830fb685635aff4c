package callprep

import (
	"encoding/json"
	"fmt"
)

// patched applies the server's RFC 6902 patch to a list of messages, and gives a new list.
func patched(messages []json.RawMessage, patch string) ([]json.RawMessage, error) {
	var operations []struct {
		Op, Path, From string
		Value          json.RawMessage
	}
	if err := json.Unmarshal([]byte(patch), &operations); err != nil {
		return nil, fmt.Errorf("the server's patch is no JSON: %w", err)
	}
	root := &node{bracket: '['}
	for _, message := range messages {
		root.children = append(root.children, &node{text: message})
	}
	for _, operation := range operations {
		value, ok := &node{text: operation.Value}, true
		if operation.Op == "move" {
			value, ok = root.remove(operation.From)
		}
		switch operation.Op {
		case "remove":
			_, ok = root.remove(operation.Path)
		case "add", "move", "replace":
			ok = ok && root.put(operation.Path, value, operation.Op == "replace")
		default:
			ok = false
		}
		if !ok {
			return nil, fmt.Errorf("the server's patch does not fit the message: %s %s", operation.Op, operation.Path)
		}
	}
	result := make([]json.RawMessage, len(root.children))
	for place, child := range root.children {
		if result[place] = child.text; child.bracket != 0 {
			result[place] = child.appendTo(nil)
		}
	}
	return result, nil
}
