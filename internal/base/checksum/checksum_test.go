package checksum

import (
	"math/rand/v2"
	"testing"
)

func TestThenEqualsOnePass(t *testing.T) {
	r, data := rand.NewChaCha8([32]byte{}), make([]byte, 100_000)
	_, _ = r.Read(data)
	for _, cut := range []int{0, 1, 255, 4096, 99_999, 100_000} {
		if got := Of(data[:cut]).Then(Of(data[cut:])); got != Of(data) {
			t.Errorf("cut at %d: %v, not %v", cut, got, Of(data))
		}
	}
}
