// Package startup turns the garbage collector off while packages are initialized, which saves a tenth of a short command's time.
// It imports next to nothing, and so is initialized before the others.
package startup

import "runtime/debug"

var gcPercent = debug.SetGCPercent(-1)

// Done turns the collector on again, as the user has set it.
func Done() { debug.SetGCPercent(gcPercent) }
