package httpio

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// decompressor undoes a Content-Encoding, in a request's share of memory. It refuses more output than limit.
type decompressor func(s *share, packed []byte, limit int) ([]byte, *refusal)

var decompressors = map[string]decompressor{"gzip": gunzip, "x-gzip": gunzip, "deflate": inflate, "zstd": unzstd, "snappy": unsnappy}

// declaredCompression returns nil for a body that is sent as it is.
func declaredCompression(header http.Header) (found decompressor, _ *refusal) {
	for _, value := range header["Content-Encoding"] {
		for name := range strings.SplitSeq(strings.ToLower(value), ",") {
			name = strings.TrimSpace(name)
			if name == "" || name == "identity" {
				continue
			}
			if found != nil || decompressors[name] == nil {
				return nil, wrongCoding
			}
			found = decompressors[name]
		}
	}
	return found, nil
}

// decompressUndeclared opens a compressed file that was posted without a Content-Encoding. Any other body stays as it is.
func decompressUndeclared(s *share, body []byte, limit int) ([]byte, *refusal) {
	var decompress decompressor
	switch {
	case bytes.HasPrefix(body, []byte("\x1f\x8b")):
		decompress = gunzip
	case bytes.HasPrefix(body, []byte("\x28\xb5\x2f\xfd")):
		decompress = unzstd
	default:
		return body, nil
	}
	plain, refused := decompress(s, body, limit)
	if refused == badCompression {
		return body, nil
	}
	return plain, refused
}

func readDecompressed(s *share, in io.Reader, limit int) ([]byte, *refusal) {
	body, refused := s.read(in, limit)
	if refused == cutShort {
		return nil, badCompression
	}
	return body, refused
}

func gunzip(s *share, packed []byte, limit int) ([]byte, *refusal) {
	in, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, badCompression
	}
	return readDecompressed(s, in, limit)
}

// inflate takes zlib, which is what HTTP means by deflate, and the bare stream that some clients send instead.
func inflate(s *share, packed []byte, limit int) ([]byte, *refusal) {
	rest := bytes.NewReader(packed)
	in, err := zlib.NewReader(rest)
	if err != nil {
		rest.Reset(packed)
		in = flate.NewReader(rest)
	}
	body, refused := readDecompressed(s, in, limit)
	if refused == nil && rest.Len() > 0 { // both readers stop at the end of the first stream, which would drop the rest
		return nil, badCompression
	}
	return body, refused
}

// usualWindow is the most that HTTP lets a zstd frame ask for, and maxWindow what the zstd command takes without an option.
const usualWindow, maxWindow = 8 << 20, 128 << 20

// unzstd counts the decoder's window as the request's memory, since the sender chooses its size.
func unzstd(s *share, packed []byte, limit int) ([]byte, *refusal) {
	var first zstd.Header
	if first.Decode(packed) != nil {
		return nil, badCompression
	}
	window := first.WindowSize
	if first.SingleSegment {
		window = first.FrameContentSize
	}
	if window > maxWindow {
		return nil, tooLarge
	}
	if refused := s.grow(int64(window)); refused != nil {
		return nil, refused
	}
	in, err := zstd.NewReader(io.MultiReader(bytes.NewReader(packed)), // a bytes.Reader would be decoded whole
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(max(window, usualWindow)))
	if err != nil {
		return nil, badCompression
	}
	defer in.Close()
	return readDecompressed(s, in, limit)
}

// unsnappy takes Snappy's framed form and its bare block.
func unsnappy(s *share, packed []byte, limit int) ([]byte, *refusal) {
	if bytes.HasPrefix(packed, []byte("\xff\x06\x00\x00sNaPpY")) {
		return readDecompressed(s, snappy.NewReader(bytes.NewReader(packed)), limit)
	}
	const bestRatio = 32 // Snappy cannot reach it, so a block that claims more is damaged
	size, err := snappy.DecodedLen(packed)
	if err != nil || size > bestRatio*len(packed) {
		return nil, badCompression
	}
	if size > limit {
		return nil, tooLarge
	}
	if refused := s.grow(int64(size)); refused != nil {
		return nil, refused
	}
	body, err := snappy.Decode(nil, packed)
	if err != nil {
		return nil, badCompression
	}
	return body, nil
}
