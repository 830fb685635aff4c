// Address a request to a destination. A key goes only to its own provider.

package callprep

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	pb "callprep/v1"
)

func (a *Adapter) allows(destination *pb.Destination) bool {
	_, listed := a.options.Providers[destination.Provider]
	return listed || !destination.Foreign
}

// An outgoing request is foreign if it is for another provider than the application's own.
type outgoing struct {
	*http.Request
	foreign bool
}

// addressed gives the application's request as it goes to a destination.
func (c *call) addressed(destination *pb.Destination, address string, body []byte) (*outgoing, error) {
	if !c.allows(destination) {
		return nil, notAllowed(c.routing.Name, destination)
	}
	to, err := url.Parse(address)
	if err != nil {
		return nil, invalid("baseUrl", err.Error())
	}
	request := c.request.Clone(c.request.Context())
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	request.Body, _ = request.GetBody()
	request.ContentLength, request.TransferEncoding = int64(len(body)), nil
	request.Header.Del("Content-Length")
	if !c.question.Presigned {
		request.Header.Del("Accept-Encoding") // Package http then decodes the answer, so an error can be read.
	}
	if destination.Foreign {
		move(request, to, destination.KeyHeader, strings.TrimSpace(c.options.Providers[destination.Provider]))
	} else { // Whatever the answer says, the application's credentials stay with its host.
		request.URL.Path, request.URL.RawPath = to.Path, to.RawPath
	}
	addHeaders(request.Header, destination.Headers)
	return &outgoing{request, destination.Foreign}, nil
}

func notAllowed(name string, destination *pb.Destination) error {
	example := `""`
	if destination.ApiKeyEnv != "" {
		example = fmt.Sprintf("os.Getenv(%q)", destination.ApiKeyEnv)
	}
	problem := fmt.Sprintf(
		"%.200q leads to %s at %s, which is not the provider that this key is for; to allow it, give the adapter "+
			"Providers: map[string]string{%[2]q: %[4]s}", name, destination.Provider, destination.Url, example)
	return &Error{Code: codes.PermissionDenied, Reason: ErrProviderNotAllowed, Message: problem}
}

// move sends a request to another provider, with that one's key and no credential of the first.
func move(request *http.Request, to *url.URL, keyHeader, key string) {
	query := request.URL.Query()
	maps.DeleteFunc(query, func(name string, _ []string) bool { return !slices.Contains(rules.PortableQuery, name) })
	maps.Copy(query, to.Query())
	request.URL, request.Host, to.RawQuery = to, "", query.Encode()
	maps.DeleteFunc(request.Header, func(name string, _ []string) bool {
		return !slices.Contains(rules.PortableHeaders, strings.ToLower(name))
	})
	if key != "" && keyHeader == "authorization" {
		request.Header.Set(keyHeader, "Bearer "+key)
	} else if key != "" {
		request.Header.Set(keyHeader, key)
	}
}

// addHeaders puts the alias's headers under the application's. Both may ask for Anthropic's betas.
func addHeaders(own http.Header, defaults map[string]string) {
	for name, value := range defaults {
		given := own.Values(name)
		if name == rules.BetaHeader {
			var betas []string
			for beta := range strings.SplitSeq(strings.Join(append(slices.Clone(given), value), ","), ",") {
				if beta = strings.TrimSpace(beta); !slices.Contains(betas, beta) {
					betas = append(betas, beta)
				}
			}
			own.Set(name, strings.Join(betas, ","))
		} else if len(given) == 0 {
			own.Set(name, value)
		}
	}
}
