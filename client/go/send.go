// Send one attempt, and read its answer only as far as it may yet turn out to be a failure.

package callprep

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// send gives an answer that is still whole, with what it says if it is a failure.
func (c *call) send(request *outgoing) (response *http.Response, failure []byte, err error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	stopTimer := c.limitWait(cancel)
	if response, err = c.options.Base.RoundTrip(request.WithContext(ctx)); err != nil {
		stopTimer()
		cancel(nil)
		return nil, nil, err
	}
	if request.foreign { // The client would follow a redirect with the first provider's key.
		response.Header.Del("Location")
		response.Header.Del("Set-Cookie")
	}
	var held []byte
	body := cmp.Or[io.ReadCloser](response.Body, http.NoBody) // As http.Client allows.
	if response.StatusCode >= 400 {
		held, err = io.ReadAll(io.LimitReader(body, rules.MaxErrorBytes))
		failure = held
	} else if strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		held, failure, err = readOpening(body)
	}
	response.Body = &answerBody{io.MultiReader(bytes.NewReader(held), body), body, cancel}
	if stopTimer(); err != nil || ctx.Err() != nil {
		defer response.Body.Close()
		return nil, nil, cmp.Or(context.Cause(ctx), err)
	}
	return response, failure, nil
}

// limitWait cancels an attempt that has no answer in time, but never once stop has returned.
func (c *call) limitWait(cancel context.CancelCauseFunc) (stop func()) {
	wait := c.options.AnswerTimeout
	if deadline, ok := c.request.Context().Deadline(); ok && wait == 0 {
		wait = time.Until(deadline) / 2
	}
	if wait <= 0 {
		return func() {}
	}
	fired := make(chan struct{})
	timer := time.AfterFunc(wait, func() {
		defer close(fired)
		if c.options.AnswerTimeout > 0 || c.untried(append(c.question.Attempts, c.attempt)) != nil {
			cancel(fmt.Errorf("callprep: the provider did not answer within %v: %w", wait, context.DeadlineExceeded))
		}
	})
	return func() {
		if !timer.Stop() {
			<-fired
		}
	}
}

// An answerBody ends its attempt's context when it is closed.
type answerBody struct {
	io.Reader
	original io.Closer
	cancel   context.CancelCauseFunc
}

func (b *answerBody) Close() error {
	defer b.cancel(nil)
	return b.original.Close()
}

// readOpening reads server-sent events up to the first with content, or the one that is a failure.
func readOpening(body io.Reader) (held, failure []byte, err error) {
	const overlap = 16 // More than an event's end, which may straddle two chunks.
	chunk, start := make([]byte, 4096), 0
	for err == nil && int64(len(held)) < rules.MaxOpeningBytes {
		var size int
		size, err = body.Read(chunk)
		from := max(start, len(held)-overlap)
		held = append(held, chunk[:size]...)
		for _, end := range rules.EventEnd.FindAllIndex(held[from:], -1) {
			event := held[start : from+end[1]]
			if start += len(event); rules.ErrorEvent.Match(event) {
				return held, event, nil
			}
			if bytes.Contains(event, []byte("data:")) && !rules.OpeningEvent.Match(event) {
				return held, nil, nil
			}
		}
	}
	if err == io.EOF {
		err = nil
	}
	return held, nil, err
}
