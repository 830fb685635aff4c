// Read and edit JSON text. Only the containers on the way to an edit are parsed, so every other value
// stays byte for byte.

package callprep

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// A node is a JSON value. It is text until an edit reaches into it, and then has children.
type node struct {
	text json.RawMessage
	// In an object: its name, and that name as it was written.
	name, key string
	// '[' or '{' once it has been opened.
	bracket  json.Delim
	children []*node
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

func (n *node) isObject() bool { return n.open() && n.bracket == '{' }

func (n *node) is(literal string) bool { return n != nil && string(n.text) == literal }

func (n *node) isAtMost(limit uint32) bool {
	if n == nil || n.bracket != 0 {
		return false
	}
	number, err := strconv.Atoi(string(n.text))
	return err == nil && number <= int(limit)
}

// string gives "" for a node that is missing or of another type.
func (n *node) string() (value string) {
	if n != nil && n.bracket == 0 {
		_ = json.Unmarshal(n.text, &value)
	}
	return value
}

func (n *node) member(name string) *node {
	if place := n.find(name); place < len(n.children) {
		return n.children[place]
	}
	return nil
}

// list gives the member that is a list, or else an empty one that is no part of n.
func (n *node) list(name string) *node {
	if list := n.member(name); list != nil && list.open() && list.bracket == '[' {
		return list
	}
	return &node{bracket: '['}
}

// at gives the value at a pointer, or nil. If a step is no object it gives that step's value, or nil for null.
func (n *node) at(pointer string) *node {
	for _, token := range strings.Split(pointer, "/")[1:] {
		if n == nil || n.is("null") {
			return nil
		}
		if n.isObject() {
			n = n.member(unescape.Replace(token))
		}
	}
	return n
}

// walk visits n and the containers in it, each before its children.
func (n *node) walk(depth int, visit func(*node)) {
	if depth > 0 && n.open() {
		visit(n)
		for _, child := range n.children {
			child.walk(depth-1, visit)
		}
	}
}

// putThrough sets a value that the node does not have, and makes the objects on the way to it.
func (n *node) putThrough(pointer string, value *node) {
	first, rest, deeper := strings.Cut(pointer[1:], "/")
	if !deeper {
		n.put(pointer, value, false)
		return
	}
	inner := n.member(unescape.Replace(first))
	if inner == nil || inner.is("null") {
		inner = &node{bracket: '{'}
		n.put("/"+first, inner, true)
	}
	inner.putThrough("/"+rest, value)
}
