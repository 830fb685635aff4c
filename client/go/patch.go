// Apply the server's RFC 6902 patches to JSON text. Only the containers on the way to an edit are
// parsed, so every other value stays byte for byte.

package callprep

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A node is a JSON value. It is text until a patch reaches into it, and then has children.
type node struct {
	text json.RawMessage
	// In an object: its name, and that name as it was written.
	name, key string
	// '[' or '{' once it has been opened.
	bracket  json.Delim
	children []*node
}

// patched applies a patch to a list of messages, and gives a new list.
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

func (n *node) remove(pointer string) (*node, bool) {
	parent, _, place := n.locate(pointer)
	if parent == nil || place == len(parent.children) {
		return nil, false
	}
	removed := parent.children[place]
	if parent.bracket == '[' {
		parent.children = slices.Delete(parent.children, place, place+1)
	} else {
		parent.children = slices.DeleteFunc(parent.children, func(child *node) bool { return child.name == removed.name })
	}
	return removed, true
}

func (n *node) put(pointer string, value *node, replace bool) bool {
	parent, name, place := n.locate(pointer)
	if parent == nil {
		return false
	}
	key, _ := json.Marshal(name)
	value.name, value.key = name, string(key)
	if place < len(parent.children) && (replace || parent.bracket == '{') {
		parent.children[place] = value
	} else {
		parent.children = slices.Insert(parent.children, place, value)
	}
	return true
}

var unescape = strings.NewReplacer("~1", "/", "~0", "~")

// locate finds the container that a pointer ends in, or nil. A place past its end is a new one.
func (n *node) locate(pointer string) (parent *node, name string, place int) {
	for _, token := range strings.Split(pointer, "/")[1:] {
		if n == nil || !n.open() {
			return nil, "", 0
		}
		parent, name, n = n, unescape.Replace(token), nil
		if place = parent.find(name); place < len(parent.children) {
			n = parent.children[place]
		}
	}
	return parent, name, place
}

func (n *node) find(name string) int {
	if place, err := strconv.Atoi(name); n.bracket == '[' && err == nil && place >= 0 {
		return min(place, len(n.children))
	}
	// Of two members with one name, readers take the last.
	for place, child := range slices.Backward(n.children) {
		if n.bracket == '{' && child.name == name {
			return place
		}
	}
	return len(n.children)
}

// open splits a container's text, which is known to be JSON, into its children.
func (n *node) open() bool {
	if n.bracket != 0 {
		return true
	}
	decoder := json.NewDecoder(bytes.NewReader(n.text))
	first, _ := decoder.Token()
	if n.bracket, _ = first.(json.Delim); n.bracket == 0 {
		return false
	}
	for decoder.More() {
		child := &node{}
		if n.bracket == '{' {
			start := decoder.InputOffset()
			name, _ := decoder.Token()
			child.name, _ = name.(string)
			child.key = strings.TrimLeft(string(n.text[start:decoder.InputOffset()]), ", \t\r\n")
		}
		if decoder.Decode(&child.text) != nil {
			return false
		}
		n.children = append(n.children, child)
	}
	return true
}

func (n *node) appendTo(out []byte) []byte {
	if n.bracket == 0 {
		return append(out, n.text...)
	}
	out = append(out, byte(n.bracket))
	for place, child := range n.children {
		if place > 0 {
			out = append(out, ',')
		}
		if n.bracket == '{' {
			out = append(append(out, child.key...), ':')
		}
		out = child.appendTo(out)
	}
	if n.bracket == '{' {
		return append(out, '}')
	}
	return append(out, ']')
}
