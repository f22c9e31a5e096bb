package framing

import (
	"bytes"
	"encoding/binary"
	"io"
	"path"
	"strings"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"

	"github.com/sluice/sluice/internal/base/jsonscan"
)

// byCodec names compression that has no signature worth the name, by its structure or by decoding its start.
func byCodec(sample []byte) string {
	if beginsAsJSON(sample) {
		return ""
	}
	if kind := hadoopCodec(sample); kind != "" {
		return kind
	}
	if inflated, err := zlib.NewReader(bytes.NewReader(sample)); err == nil {
		if start := firstBytes(inflated); beginsAsJSON(start) || len(start) > 0 && controls(sample) > 0 {
			return "zlib"
		}
	}
	if beginsAsJSON(firstBytes(flate.NewReader(bytes.NewReader(sample)))) {
		return "raw deflate"
	}
	if size, err := snappy.DecodedLen(sample); err == nil && size <= longSampleBytes {
		if decoded, err := snappy.Decode(nil, sample); err == nil && beginsAsJSON(decoded) {
			return "raw Snappy"
		}
	}
	return ""
}

func firstBytes(input io.Reader) []byte {
	start, _ := io.ReadAll(io.LimitReader(input, EdgeBytes)) // a sample may end anywhere
	return start
}

// hadoopCodec knows Hadoop's block compression, in which a block begins with its own length and that of its first compressed chunk.
func hadoopCodec(sample []byte) string {
	const headerBytes, longestBlock = 8, 128 << 20
	if len(sample) <= headerBytes {
		return ""
	}
	plain, packed := uint64(binary.BigEndian.Uint32(sample)), uint64(binary.BigEndian.Uint32(sample[4:]))
	if plain == 0 || plain > longestBlock || packed == 0 || packed > plain+plain/6+64 {
		return ""
	}
	if chunk, _ := binary.Uvarint(sample[headerBytes:]); chunk == plain {
		return "Hadoop's Snappy"
	}
	return "in one of Hadoop's block codecs (Snappy, LZ4 or LZO)"
}

// beginsAsJSON reports whether text opens an object with a key, perhaps within an array.
func beginsAsJSON(text []byte) bool {
	text = bytes.TrimLeft(bytes.TrimPrefix(text, []byte(jsonscan.BOM)), "[ \t\r\n")
	rest, isObject := bytes.CutPrefix(text, []byte("{"))
	return isObject && bytes.HasPrefix(bytes.TrimLeft(rest, " \t\r\n"), []byte(`"`))
}

// controls counts the bytes that text does not have. Logs have escapes for colour, and a crash leaves NULs in them.
func controls(text []byte) (n int) {
	for _, b := range text {
		if b < ' ' && b != 0 && b != '\t' && b != '\n' && b != '\r' && b != 0x1b && b != 0x1e {
			n++
		}
	}
	return n
}

// isBinary reports whether text is compressed, encrypted or packed. About a tenth of such bytes are controls.
func isBinary(text []byte, lines [][]byte) bool {
	if beginsAsJSON(text) || 2*objectLines(lines) >= len(lines) {
		return false
	}
	n := controls(text)
	return len(text) >= 16 && n >= 3 && 50*n >= len(text)
}

var codecsByExtension = map[string]string{
	".br": "Brotli", ".deflate": "deflate", ".zz": "zlib", ".zlib": "zlib", ".snappy": "Snappy", ".sz": "Snappy", ".lz4": "LZ4",
	".lzo": "LZO", ".lzo_deflate": "LZO", ".lzma": "LZMA", ".gpg": "encrypted", ".pgp": "encrypted", ".age": "encrypted",
}

// SniffFile is Sniff for a file, whose name tells of codecs that its bytes do not show.
func SniffFile(name string, sample []byte, isAll bool) (Framing, error) {
	how, err := Sniff(sample, isAll)
	kind := codecsByExtension[strings.ToLower(path.Ext(name))]
	if kind != "" && len(sample) > 0 && !beginsAsJSON(sample) && byMagic(sample) == "" && byCodec(sample) == "" {
		return "", notJSON(kind)
	}
	return how, err
}
