// Package nosubstrait keeps iceberg-go from parsing all of Substrait's function definitions before main,
// which is half of a short command's time and 40 MiB. They serve only its own reads of data files, which sluice does not use.
// Only the command links this package, so a program with the library keeps them.
//
// Packages are initialized in the order of their paths, once their imports are. So this one comes after
// Substrait's extensions, and before the rest of Substrait, which iceberg-go needs.
package nosubstrait

import (
	"strings"
	"sync"
	_ "unsafe" // for go:linkname

	"github.com/substrait-io/substrait-go/v8/extensions"
)

//go:linkname defaultCollection github.com/substrait-io/substrait-go/v8/extensions.getDefaultCollectionOnce
var defaultCollection func() (*extensions.Collection, error)

func init() {
	defaultCollection = sync.OnceValues(func() (*extensions.Collection, error) {
		empty := &extensions.Collection{}
		return empty, empty.Load("none", strings.NewReader("urn: extension:sluice:none"))
	})
}
