// Package integration tests the whole program.
//
// Its tests need only Go, but for those named TestWith..., which need outside
// systems, have the build tag "integration", and are run by `make integration`.
// They share one package because linking a test binary takes a while.
package integration
