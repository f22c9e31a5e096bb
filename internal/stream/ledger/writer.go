package ledger

// Writer is an ingest, as far as a rolling update needs to know it. The zero Writer takes no part in one.
type Writer struct {
	// Contract stands for all in its contract that shapes rows and files.
	Contract string `json:"contract"`
	// Started is when its process started, in nanoseconds since 1970.
	Started int64 `json:"started"`
}

// Supersedes reports whether other must stand down once w has committed.
func (w Writer) Supersedes(other Writer) bool {
	return other.Started != 0 && w.Started > other.Started && w.Contract != other.Contract
}

func later(a, b Writer) Writer {
	if b.Started > a.Started {
		return b
	}
	return a
}
