package callprep

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A Reason says why a call failed. errors.proto describes each, with the keys of its metadata.
// A failure on the way has the name of its status code, such as DEADLINE_EXCEEDED.
//
// A Reason is a target for [errors.Is].
type Reason string

// The reasons of errors.proto, and the commonest failure on the way.
const (
	ErrInvalidField     Reason = "INVALID_FIELD"
	ErrMalformed        Reason = "MALFORMED"
	ErrWrongFormat      Reason = "WRONG_FORMAT"
	ErrLimitExceeded    Reason = "LIMIT_EXCEEDED"
	ErrNoSuchModel      Reason = "NO_SUCH_MODEL"
	ErrNoSuchProvider   Reason = "NO_SUCH_PROVIDER"
	ErrBudgetTooSmall   Reason = "BUDGET_TOO_SMALL"
	ErrWindowUnknown    Reason = "WINDOW_UNKNOWN"
	ErrUnauthenticated  Reason = "UNAUTHENTICATED"
	ErrOverloaded       Reason = "OVERLOADED"
	ErrStreamClosed     Reason = "STREAM_CLOSED"
	ErrInternal         Reason = "INTERNAL"
	ErrOriginNotAllowed Reason = "ORIGIN_NOT_ALLOWED"
	ErrUnavailable      Reason = "UNAVAILABLE"
)

// ErrProviderNotAllowed is an [Adapter]'s reason: the alias leads to a provider that it has no key for.
const ErrProviderNotAllowed Reason = "PROVIDER_NOT_ALLOWED"

func (r Reason) Error() string { return string(r) }

// An Error is a call that failed, at the server, on the way or before it was sent.
type Error struct {
	Code     codes.Code
	Reason   Reason
	Message  string
	Metadata map[string]string
}

func (e *Error) Error() string {
	return fmt.Sprintf("callprep: %s (%s)", e.Message, e.Reason)
}

// Is matches the error's [Reason], and the errors of package context where the call ended so.
func (e *Error) Is(target error) bool {
	return target == e.Reason ||
		target == context.Canceled && e.Code == codes.Canceled ||
		target == context.DeadlineExceeded && e.Code == codes.DeadlineExceeded
}

// GRPCStatus lets package status read the error's code.
func (e *Error) GRPCStatus() *status.Status {
	return status.New(e.Code, e.Message)
}

func refused(reason Reason, field, problem string) error {
	return &Error{codes.InvalidArgument, reason, field + ": " + problem, map[string]string{"field": field}}
}

// invalid reports a bad argument as the server would.
func invalid(field, problem string) error {
	return refused(ErrInvalidField, field, problem)
}

// asError reads an error of gRPC's, of a context's or of the client's own.
func asError(err error) *Error {
	if own, ok := errors.AsType[*Error](err); ok {
		return own
	}
	found, ok := status.FromError(err)
	if !ok {
		found = status.FromContextError(err)
	}
	result := &Error{Code: found.Code(), Reason: Reason(code.Code(found.Code()).String()), Message: found.Message()}
	for _, detail := range found.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			result.Reason, result.Metadata = Reason(info.GetReason()), info.GetMetadata()
		}
	}
	return result
}
