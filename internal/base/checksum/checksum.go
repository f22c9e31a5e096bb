// Package checksum tells whether a file still has the bytes that were ingested.
// It uses CRC-32C, which costs next to nothing and can be put together from the
// sums of ranges that different workers read.
package checksum

import "hash/crc32"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Mark is the checksum of a stretch of bytes.
type Mark struct {
	Length int64  `json:"length"`
	CRC    uint32 `json:"crc32c"`
}

// Of returns the Mark of data.
func Of(data []byte) (m Mark) {
	m.Add(data)
	return m
}

// Add extends the stretch by data.
func (m *Mark) Add(data []byte) {
	m.Length, m.CRC = m.Length+int64(len(data)), crc32.Update(m.CRC, castagnoli, data)
}

// Write is Add for io.Copy.
func (m *Mark) Write(data []byte) (int, error) {
	m.Add(data)
	return len(data), nil
}

// Then returns the Mark of m's bytes followed by next's.
func (m Mark) Then(next Mark) Mark {
	// Appending n bytes multiplies a CRC by x^(8n), which is built by squaring x^8.
	crc, power := m.CRC, uint32(1)<<(31-8)
	for n := next.Length; n > 0; n >>= 1 {
		if n&1 == 1 {
			crc = multiply(crc, power)
		}
		power = multiply(power, power)
	}
	return Mark{Length: m.Length + next.Length, CRC: crc ^ next.CRC}
}

// multiply multiplies two polynomials modulo the CRC's. The highest bit is x^0.
func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		if a>>31 == 1 {
			product ^= b
		}
		b = b>>1 ^ b&1*crc32.Castagnoli
	}
	return product
}
