package lake

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/lake/parquet"
)

// formatVersion is the Iceberg format of the tables that sluice writes.
const formatVersion = 2

// encryptionKey is the property of a table whose files Iceberg encrypts.
const encryptionKey = "encryption.key-id"

// CheckWritable refuses a table to which sluice cannot commit. It may still be read.
func (t *Table) CheckWritable() error {
	switch version := t.Metadata().Version(); {
	case version < formatVersion:
		return fault.Usagef("the table %s has Iceberg format %d; sluice writes format %d: upgrade it, or name another table",
			t.Name, version, formatVersion)
	case version > formatVersion:
		return fault.Usagef("the table %s has Iceberg format %d; sluice writes format %d: name another table or, "+
			"if the stream has landed events here, run 'sluice rebuild' to go on in new ones", t.Name, version, formatVersion)
	case t.Properties()[encryptionKey] != "":
		return fault.Usagef("the table %s sets %s, and sluice cannot encrypt its files; name another table", t.Name, encryptionKey)
	}
	return nil
}

// TargetFileBytes is the size that the table wants of its data files, or 0 if it does not say.
func (t *Table) TargetFileBytes() int64 {
	return int64(max(0, t.Properties().GetInt(table.WriteTargetFileSizeBytesKey, 0)))
}

func codecOf(properties iceberg.Properties) (codec parquet.Codec, isKnown bool) {
	return parquet.CodecNamed(properties.Get(table.ParquetCompressionKey, "zstd"), properties.GetInt(table.ParquetCompressionLevelKey, 0))
}

// dataPathKeys name the folder of new data files. The last two are older names of the first.
var dataPathKeys = []string{table.WriteDataPathKey, "write.object-storage.path", "write.folder-storage.path"}

// locations names new data files as Iceberg's location providers do. Those of iceberg-go would percent-escape the names.
type locations struct {
	folder string
	// isHashed spreads files over many prefixes, since an object store limits the requests to each.
	isHashed bool
	// context follows the hash in a folder that other tables may share.
	context       string
	hasPartitions bool
}

func locationsOf(location string, properties iceberg.Properties) locations {
	location = strings.TrimSuffix(location, "/")
	l := locations{isHashed: properties.GetBool(table.ObjectStoreEnabledKey, false)}
	l.hasPartitions = !l.isHashed || properties.GetBool(table.WriteObjectStorePartitionedPathsKey, true)
	hashedFolder := ""
	if l.isHashed {
		hashedFolder = properties[dataPathKeys[1]]
	}
	l.folder = strings.TrimSuffix(cmp.Or(properties[dataPathKeys[0]], hashedFolder, properties[dataPathKeys[2]], location+"/data"),
		"/") + "/"
	if l.isHashed && !strings.HasPrefix(l.folder, location+"/") {
		l.context = path.Base(path.Dir(location)) + "/" + path.Base(location) + "/"
	}
	return l
}

// newPath takes a partition's folder, which is empty or ends in a slash.
func (l locations) newPath(partition string) string {
	name := uuid.NewString() + ".parquet"
	if !l.isHashed {
		return l.folder + partition + name
	}
	hash := fmt.Sprintf("%04b/%04b/%04b/%08b", rand.N(16), rand.N(16), rand.N(16), rand.N(256))
	switch {
	case l.hasPartitions:
		return l.folder + hash + "/" + l.context + partition + name
	case l.context != "":
		return l.folder + hash + "/" + l.context + name
	}
	return l.folder + hash + "-" + name
}

// ignoredKeys begin the properties that ask for something which sluice's files lack, each with the value that asks for nothing.
var ignoredKeys = map[string]string{
	table.WriteFormatDefaultKey:                    "parquet",
	table.ParquetRowGroupSizeBytesKey:              "",
	table.ParquetRowGroupLimitKey:                  "",
	table.ParquetPageSizeBytesKey:                  "",
	table.ParquetPageRowLimitKey:                   "",
	table.ParquetDictSizeBytesKey:                  "",
	table.ParquetPageVersionKey:                    "v1",
	table.ParquetBloomFilterColumnEnabledKeyPrefix: "false",
	"write.location-provider.impl":                 "",
	"write.py-location-provider.impl":              "",
}

// Ignored lists what the table asks of its writers and sluice does not do. None of it changes what a query returns.
func (t *Table) Ignored() (settings []string) {
	properties := t.Properties()
	for key, value := range properties {
		for prefix, harmless := range ignoredKeys {
			if strings.HasPrefix(key, prefix) && !strings.EqualFold(value, harmless) {
				settings = append(settings, key)
			}
		}
	}
	if _, isKnown := codecOf(properties); !isKnown {
		settings = append(settings, table.ParquetCompressionKey)
	}
	kind := t.lake.catalog.CatalogType()
	if (kind == catalog.SQL || kind == catalog.Hadoop) && !strings.EqualFold(properties.Get(table.MetadataCompressionKey, "none"), "none") {
		settings = append(settings, table.MetadataCompressionKey)
	}
	slices.Sort(settings)
	if !t.SortOrder().IsUnsorted() {
		settings = append(settings, "its sort order")
	}
	return settings
}

// Inherited returns the properties that a table which takes this one's place should have too: how it is written and expired, but not where.
func (t *Table) Inherited() iceberg.Properties {
	properties := iceberg.Properties{}
	maps.Copy(properties, t.Properties())
	maps.DeleteFunc(properties, func(key, _ string) bool {
		isPlace := slices.Contains(dataPathKeys, key) || key == table.WriteMetadataPathKey || key == table.WriteMetadataLocationKey
		return isPlace || !strings.HasPrefix(key, "write.") && !strings.HasPrefix(key, "history.expire.")
	})
	return properties
}
