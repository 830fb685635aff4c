// Choose where a call goes while callprep cannot say, from what its earlier answers said.

package callprep

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	pb "callprep/v1"
)

// unprepared gives the request to send, or nil if the call is given up.
func (c *call) unprepared(outage error) (request *outgoing, err error) {
	tell(c.options.Logger, c.options.OnOutage, outage)
	root, attempts := parsed(c.body), c.question.Attempts
	if c.routing == nil {
		if c.routing, err = c.remembered(root, outage); err != nil {
			return nil, err
		}
	}
	destination := c.untried(attempts)
	if last := c.attempt; last != nil {
		if destination == nil || !failsOver(last.Status) {
			return nil, nil
		}
		c.options.Logger.Warn(fmt.Sprintf("%q failed with status %d; trying %q", last.Destination, last.Status, destination.Id))
	}
	c.attempt = &pb.FailedAttempt{Destination: destination.Id, Unprepared: true}
	body, address := c.body, destination.Url
	if len(root.children) > 0 && !c.question.Presigned {
		body = c.edited(root, destination)
	}
	if root.at("/stream").is("true") || rules.StreamedPath.MatchString(c.question.Url) {
		address = destination.StreamUrl
	}
	return c.addressed(destination, address, body)
}

// remembered gives the conversation's own routing, or else its name's, or one to the SDK's own host.
func (c *call) remembered(root *node, outage error) (*pb.Routing, error) {
	path, own := c.request.URL.EscapedPath(), root.at("/model").string()
	inURL := c.route.Path.FindStringSubmatchIndex(path)[2:]
	if len(inURL) > 0 {
		own, _ = url.PathUnescape(path[inURL[0]:inURL[1]]) // An escaped path is always valid.
	}
	name := own
	if c.route.Kind == "" || c.route.Kind == "language" { // The option names a language model.
		name = cmp.Or(c.options.Model, own)
	}
	routing, isAlias, isKnown := c.memory.findName(c.door, name)
	// A conversation stays on its side of a split, unless the config has changed.
	if c.goesOnWith(name) && (routing == nil || routing.ConfigRevision == c.earlier.answer.Routing.ConfigRevision) {
		return c.earlier.answer.Routing, nil
	}
	if routing != nil {
		return routing, nil
	}
	if mayBeAlias := isAlias || !isKnown && len(c.options.Providers) > 0; mayBeAlias && c.options.Fallback[name] == "" {
		problem := fmt.Sprintf("there is no answer, and this adapter has not yet been told where %.200q leads; "+
			"give it a fallback for that name. The cause: %v", name, outage)
		return nil, &Error{Code: codes.Unavailable, Reason: ErrUnavailable, Message: problem}
	}
	model := cmp.Or(c.options.Fallback[name], name)
	destination, escaped := &pb.Destination{Id: model}, strings.ReplaceAll(url.PathEscape(model), ":", "%3A")
	if model != own && len(inURL) > 0 {
		path = path[:inURL[0]] + escaped + path[inURL[1]:]
	} else if model != own {
		id, _ := json.Marshal(model)
		destination.Overrides = map[string]string{"model": string(id)}
		path = strings.ReplaceAll(path, "/deployments/"+name+"/", "/deployments/"+escaped+"/") // Azure's.
	}
	destination.Url, destination.StreamUrl = path, path // The host stays as it is.
	return &pb.Routing{Name: name, Destinations: []*pb.Destination{destination}}, nil
}

// goesOnWith says whether the conversation's last request was for this name, through the same door.
func (c *call) goesOnWith(name string) bool {
	return c.earlier != nil && c.earlier.door == c.door && c.earlier.answer.Routing.Name == name
}

// untried gives the best destination that is left after these attempts, or nil.
func (c *call) untried(attempts []*pb.FailedAttempt) *pb.Destination {
	first := c.routing.Destinations[0]
	if !c.allows(first) {
		return first // Addressing it fails, with advice on allowing its provider.
	}
	left := slices.DeleteFunc(slices.Clone(c.routing.Destinations), func(each *pb.Destination) bool { return !c.allows(each) })
	if len(left) > 1 && (rules.HostState.Match(c.body) || rules.HostReasoning.Match(c.body)) {
		holder := first // Only the provider that answered last can read this body.
		if c.earlier != nil {
			holder = c.earlier.destination()
		}
		if left = slices.DeleteFunc(left, func(each *pb.Destination) bool { return each.Provider != holder.Provider }); len(left) == 0 {
			left = append(left, first)
		}
	}
	var failing *pb.Destination
	for _, each := range left {
		if slices.ContainsFunc(attempts, func(tried *pb.FailedAttempt) bool { return tried.Destination == each.Id }) {
			continue
		}
		if !slices.Contains(c.question.Failing, each.Id) {
			return each
		}
		failing = cmp.Or(failing, each)
	}
	return failing
}
