package fileio

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// temporaryEndings are what copiers, downloaders and editors add to a name while they write, or to a copy that they keep.
var temporaryEndings = []string{
	"._copying_", ".tmp", ".temp", ".part", ".partial", ".filepart", ".inprogress", ".in-progress", ".in_progress", ".incomplete",
	".pending", ".uploading", ".writing", ".download", ".downloading", ".crdownload", ".opdownload", "_.gstmp", ".gstmp", ".swp",
	".bak", ".orig", "~",
}

// temporaryStamp is such an ending with more after it, as in a.json.tmp.4711, or the eight digits that the AWS CLI adds.
var temporaryStamp = regexp.MustCompile(`(?i)\.(tmp|inprogress)([0-9._-].*)$|\.(json|jsonl|ndjson|avro|log|gz|zst)(\.[0-9a-f]{8})$`)

// finalName returns the name that a temporary name stands for, and whether it is a temporary one.
func finalName(name string) (final string, isTemporary bool) {
	for _, ending := range temporaryEndings {
		if cut := len(name) - len(ending); cut > 0 && strings.EqualFold(name[cut:], ending) {
			return name[:cut], true
		}
	}
	if strings.Count(name, ".") < 2 && !strings.Contains(name, ".tmp") { // spares most names the pattern
		return name, false
	}
	switch match := temporaryStamp.FindStringSubmatchIndex(name); {
	case match == nil:
		return name, false
	case match[2] >= 0:
		return name[:match[0]], true
	default: // digits alone are a rotation's date
		return name[:match[8]], strings.Trim(name[match[8]:], ".0123456789") != ""
	}
}

// isPartition reports whether a folder is named as Hive names a partition, such as _dt=2024-05-01.
func isPartition(name string) bool {
	column, _, hasValue := strings.Cut(name, "=")
	return hasValue && column != "" && !strings.Contains(column, ".")
}

// isPassedOver reports whether a name is hidden or temporary. Such a file or folder is read only if a source spells it out.
func isPassedOver(name string, isFolder bool) bool {
	_, isTemporary := finalName(name)
	isHidden := strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_")
	return isTemporary || isHidden && (!isFolder || !isPartition(name))
}

// isPassedOverMatch reports whether a path that a pattern matches has a hidden or temporary name which the pattern did not ask for.
func isPassedOverMatch(pattern, match string, isFolder bool) bool {
	names := strings.Split(match, "/")
	for i, name := range names {
		if !isPassedOver(name, isFolder || i < len(names)-1) {
			continue
		}
		asksFor := func(part string) bool {
			return isPassedOver(part, false) && doublestar.MatchUnvalidated(part, name) || part == name
		}
		if !slices.ContainsFunc(strings.Split(pattern, "/"), asksFor) {
			return true
		}
	}
	return false
}

const datePattern = `[0-9]{2}[0-9_T:.-]{6,}`

var (
	// rotationEnding ends app.log.1, app.log-20240501 or app.log.old.
	rotationEnding = regexp.MustCompile(`([._-]` + datePattern + `|[.-][0-9][0-9_-]*|\.old)$`)
	// rotationInfix comes before the extension of app.1.log or app-2024-05-01.log. A name like batch-1.json is no rotation's.
	rotationInfix = regexp.MustCompile(`([._-]` + datePattern + `|\.[0-9]+)$`)
)

var compressedEndings = []string{".gz", ".gzip", ".zst", ".zstd"}

func isCompressedName(name string) bool { return slices.Contains(compressedEndings, path.Ext(name)) }

// packedNames returns the compressed names from which unpacking, or packing with another codec, makes this one.
func packedNames(name string) (names []string) {
	plain := name
	if isCompressedName(name) {
		plain = strings.TrimSuffix(name, path.Ext(name))
	}
	for _, ending := range compressedEndings {
		if plain+ending != name {
			names = append(names, plain+ending)
		}
	}
	return names
}

// originalNames returns the names of which rotation or compression makes this one.
func originalNames(name string) (originals []string) {
	extension := path.Ext(name)
	isCompressed := isCompressedName(name)
	if isCompressed {
		name = strings.TrimSuffix(name, extension)
		originals, extension = append(originals, name), path.Ext(name)
	}
	stem := strings.TrimSuffix(name, extension)
	if endsInDigit(name) || extension == ".old" {
		if ending := rotationEnding.FindString(name); ending != "" {
			originals = append(originals, strings.TrimSuffix(name, ending))
		}
		// logrotate's delaycompress makes app.log.2.gz of app.log.1.
		if number, err := strconv.Atoi(strings.TrimPrefix(extension, ".")); err == nil && isCompressed {
			originals = append(originals, stem+"."+strconv.Itoa(number-1))
		}
	} else if endsInDigit(stem) {
		if infix := rotationInfix.FindString(stem); infix != "" {
			originals = append(originals, strings.TrimSuffix(stem, infix)+extension)
		}
	}
	return originals
}

func endsInDigit(name string) bool { return name != "" && name[len(name)-1]-'0' <= 9 }

// splitURI cuts a URI after its last slash.
func splitURI(uri string) (folder, name string) {
	cut := strings.LastIndexByte(uri, '/') + 1
	return uri[:cut], uri[cut:]
}

func nameOf(uri string) string {
	_, name := splitURI(uri)
	return name
}
