package errs

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// Code is the stable, machine-readable kind of an [Error].
type Code string

// The codes that callers may rely on.
const (
	CodeInvalid             Code = "invalid_request"
	CodeTooLarge            Code = "too_large"
	CodeSessionNotFound     Code = "session_not_found"
	CodeSessionEnded        Code = "session_ended"
	CodeSessionHeld         Code = "session_held"
	CodeSuspended           Code = "suspended"
	CodeSessionReadOnly     Code = "session_read_only"
	CodeNoLiveSandbox       Code = "no_live_sandbox"
	CodeSandboxPaused       Code = "sandbox_paused"
	CodeSandboxBusy         Code = "sandbox_busy"
	CodeSandboxReclaimed    Code = "sandbox_reclaimed"
	CodeSandboxReplaced     Code = "sandbox_replaced"
	CodeFileNotFound        Code = "file_not_found"
	CodeArchiveNotFound     Code = "archive_not_found"
	CodeArchiveDamaged      Code = "archive_damaged"
	CodeCommandNotFound     Code = "command_not_found"
	CodeCommandLost         Code = "command_lost"
	CodeSetupFailed         Code = "setup_failed"
	CodePlanNotFound        Code = "plan_not_found"
	CodeNotFound            Code = "not_found"
	CodeConflict            Code = "conflict"
	CodeTenantLimit         Code = "tenant_limit"
	CodeUnsupported         Code = "unsupported"
	CodeDiskFull            Code = "disk_full"
	CodeProviderUnavailable Code = "provider_unavailable"
	CodeUnauthorized        Code = "unauthorized"
	CodeForbidden           Code = "forbidden"
	CodeRateLimited         Code = "rate_limited"
	CodeInternal            Code = "internal"
)

// Error is a failure with a message fit for users.
type Error struct {
	Code    Code
	Message string
	// Remedy says what to do next, as a sentence. It may be empty.
	Remedy string
	// Field names the input at fault, if one is, so that a form can show the error there.
	Field string
	cause error
}

// Errorf makes an Error. A %w verb keeps its operand as the cause.
func Errorf(code Code, format string, args ...any) *Error {
	err := fmt.Errorf(format, args...)
	return &Error{Code: code, Message: err.Error(), cause: errors.Unwrap(err)}
}

// WithRemedy returns a copy of e that says what to do next.
func (e *Error) WithRemedy(remedy string) *Error {
	with := *e
	with.Remedy = remedy
	return &with
}

// At returns a copy of e that names the input at fault.
func (e *Error) At(field string) *Error {
	with := *e
	with.Field = field
	return &with
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.cause }

// Is makes a missing file and a missing sandbox both match [fs.ErrNotExist].
// Their codes tell them apart.
func (e *Error) Is(target error) bool {
	return target == fs.ErrNotExist && (e.Code == CodeFileNotFound || e.Code == CodeNoLiveSandbox)
}

// CodeOf returns the code of the outermost Error in err: [CodeInternal] if
// there is none, and "" for nil.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return CodeInternal
}

// RemedyOf returns the outermost remedy in err, or "".
func RemedyOf(err error) string {
	for {
		e, ok := errors.AsType[*Error](err)
		if !ok {
			return ""
		}
		if e.Remedy != "" {
			return e.Remedy
		}
		err = e.cause
	}
}

// FieldOf returns the field of the outermost Error in err, or "".
func FieldOf(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Field
	}
	return ""
}

// Invalid reports bad input. The message names the field or the limit.
func Invalid(format string, args ...any) *Error { return Errorf(CodeInvalid, format, args...) }

// WithCause returns a copy of e with a cause that its message leaves out.
func (e *Error) WithCause(cause error) *Error {
	with := *e
	with.cause = cause
	return &with
}

// ForLog returns err's message, and any cause that it keeps from users.
func ForLog(err error) string {
	if e, ok := errors.AsType[*Error](err); ok && e.cause != nil && !strings.Contains(err.Error(), e.cause.Error()) {
		return err.Error() + ": " + e.cause.Error()
	}
	return err.Error()
}
