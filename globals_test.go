package sluice

import (
	"slices"
	"testing"

	iceio "github.com/apache/iceberg-go/io"
	hamba "github.com/hamba/avro/v2"
)

// The test binary has imported the library, so this sees what that has done.
func TestImportingTheLibraryLeavesOtherLibrariesAsTheyAre(t *testing.T) {
	storage, err := iceio.LoadFS(t.Context(), nil, "file:///")
	if _, isTheirs := storage.(iceio.LocalFS); err != nil || !isTheirs {
		t.Errorf("iceberg-go's driver for files is a %T (%v)", storage, err)
	}
	if schemes := iceio.GetRegisteredSchemes(); slices.Contains(schemes, "s3") || slices.Contains(schemes, "gs") {
		t.Errorf("iceberg-go has drivers for %q", schemes)
	}
	if hamba.SkipNameValidation {
		t.Error("hamba/avro checks no names")
	}
}
