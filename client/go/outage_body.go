// Make a call's body without callprep. Every value outside the edits stays byte for byte.

package callprep

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	pb "callprep/v1"
)

// searchDepth bounds a walk, since each level parses its text anew. Cache markers and tool calls lie no deeper.
const searchDepth = 10

// edited repeats the conversation's last changes, and then applies the destination's model and defaults.
func (c *call) edited(root *node, destination *pb.Destination) []byte {
	api := rules.APIs[c.route.API]
	messages := root.list(api.History)
	if c.route.Kind == "" {
		if tool := cmp.Or(c.routing.RecallTool, c.wire.GetRecallTool()); tool != "" {
			refuseRecalls(messages, tool, api.Recall)
		}
		if c.goesOnWith(c.routing.Name) {
			repeatChange(root, messages, parsed(c.earlier.given).list(api.History).children, parsed(c.earlier.sent).list(api.History).children)
		}
	}
	apply(destination, root, messages)
	return root.appendTo(nil)
}

// repeatChange gives the first messages the form that they were last sent in, if they are still the same.
func repeatChange(root, messages *node, given, sent []*node) {
	for len(given) > 0 && len(sent) > 0 && bytes.Equal(given[len(given)-1].text, sent[len(sent)-1].text) {
		given, sent = given[:len(given)-1], sent[:len(sent)-1]
	}
	same := func(a, b *node) bool { return bytes.Equal(a.text, b.text) || reflect.DeepEqual(content(a), content(b)) }
	if len(messages.children) < len(given) || !slices.EqualFunc(messages.children[:len(given)], given, same) {
		return
	}
	messages.children = slices.Concat(sent, messages.children[len(given):])
	text, markers := root.appendTo(nil), 0
	for _, name := range rules.CacheMarkers {
		markers += bytes.Count(text, []byte(`"`+name+`"`))
	}
	if markers > rules.MaxCacheMarkers {
		(&node{bracket: '[', children: sent}).walk(searchDepth, unmark)
	}
}

// content gives a message as it came, without cache markers, for comparing it with another.
func content(message *node) (value any) {
	bare := &node{text: message.text}
	bare.walk(searchDepth, unmark)
	if text := bare.member("content"); text.string() != "" { // To carry a marker, a string becomes a block.
		text.text = slices.Concat([]byte(`[{"type":"text","text":`), text.text, []byte(`}]`))
	}
	decoder := json.NewDecoder(bytes.NewReader(bare.appendTo(nil)))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // It is part of a valid body.
	return value
}

// unmark removes a container's cache markers: members, and blocks that hold nothing else.
func unmark(n *node) {
	isMarker := func(member *node) bool { return slices.Contains(rules.CacheMarkers, member.name) }
	n.children = slices.DeleteFunc(n.children, func(child *node) bool {
		return isMarker(child) || n.bracket == '[' && child.open() && len(child.children) == 1 && isMarker(child.children[0])
	})
}

// refuseRecalls says in each result of the recall tool that it is unavailable.
func refuseRecalls(messages *node, tool string, recall recallRule) {
	ids := map[string]bool{}
	messages.walk(searchDepth, func(each *node) {
		if id := each.member(recall.CallID); id != nil && each.at(recall.CallName).string() == tool {
			ids[id.string()] = true
		}
		if id := each.member(recall.ResultID); id != nil && ids[id.string()] && each.member(recall.Output) != nil {
			each.put("/"+recall.Output, &node{text: recall.Value}, true)
		}
	})
}

// apply puts in the destination's model, and its defaults wherever the body has no value.
func apply(destination *pb.Destination, root, messages *node) {
	for _, name := range slices.Sorted(maps.Keys(destination.Overrides)) {
		if value := destination.Overrides[name]; value != "" {
			root.put("/"+name, &node{text: []byte(value)}, true)
		} else {
			root.remove("/" + name)
		}
	}
	instructed := slices.ContainsFunc(messages.children, func(each *node) bool {
		role := each.at("/role").string()
		return role == "system" || role == "developer"
	})
	has := func(pointer string) bool { return root.at(pointer) != nil }
	for _, each := range destination.Defaults {
		taken := has(each.Pointer) || slices.ContainsFunc(each.Unless, has) || instructed && each.Pointer == "/instructions"
		if !taken && has(each.OnlyWith) && !root.at(each.Limit).isAtMost(each.Exceeds) {
			root.putThrough(each.Pointer, &node{text: []byte(each.ValueJson)})
		}
	}
	if opening := (&node{text: []byte(destination.OpeningMessagesJson)}); !instructed && opening.open() {
		messages.children = slices.Concat(opening.children, messages.children)
	}
}

// parsed gives a body's members, or none if it is no JSON object. The provider then says what is wrong.
func parsed(body []byte) *node {
	if root := (&node{text: body}); json.Valid(body) && root.isObject() {
		return root
	}
	return &node{bracket: '{'}
}
