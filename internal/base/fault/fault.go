// Package fault sorts the errors of a run, as opposed to those of a record, by
// what to do about them: try again, or stop with which exit code.
package fault

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

// Class says what an error calls for.
type Class int

const (
	// Outage is an error that may pass. An error is one unless marked otherwise.
	Outage Class = iota
	// Permanent is an error that needs a person.
	Permanent
	// Usage is a bad flag or contract.
	Usage
	// Check is data that failed a check that the user asked for.
	Check
)

// Error is an error with its class. It survives JSON, so it can cross workers.
type Error struct {
	Class   Class  `json:"class"`
	Message string `json:"message"`
	cause   error
}

func (e *Error) Error() string { return e.Message }
func (e *Error) Unwrap() error { return e.cause }

func newf(class Class, format string, args ...any) error {
	cause := fmt.Errorf(format, args...)
	return &Error{Class: class, Message: cause.Error(), cause: cause}
}

// Permanentf returns an error that no retry will cure.
func Permanentf(format string, args ...any) error { return newf(Permanent, format, args...) }

// Usagef returns an error in a flag or the contract.
func Usagef(format string, args ...any) error { return newf(Usage, format, args...) }

// Checkf returns a failed check of the data.
func Checkf(format string, args ...any) error { return newf(Check, format, args...) }

// From makes err portable. It returns nil for nil.
func From(err error) *Error {
	if err == nil {
		return nil
	}
	return &Error{Class: ClassOf(err), Message: err.Error(), cause: err}
}

// ClassOf returns the class of err.
func ClassOf(err error) Class {
	if marked, ok := errors.AsType[*Error](err); ok {
		return marked.Class
	}
	for _, permanent := range []error{fs.ErrPermission, syscall.EFBIG, syscall.EROFS, syscall.ENOTDIR, syscall.ENAMETOOLONG} {
		if errors.Is(err, permanent) {
			return Permanent
		}
	}
	return Outage
}
