package current

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/growth"
)

// contents is the files of one version of a current table.
type contents struct {
	table *lake.Table
	// data has the data files, and byID the index of each by the hash of its path.
	data    []lake.Task
	byID    map[uint64]int
	deletes []iceberg.DataFile
	deleted lake.Positions
	// hasEqualities is set if another engine has written equality deletes.
	hasEqualities bool
}

func (x *Index) contentsOf(ctx context.Context, t *lake.Table) (c *contents, err error) {
	c = &contents{table: t, byID: map[uint64]int{}, deleted: lake.Positions{}}
	if c.data, c.deletes, err = t.Contents(); err != nil {
		return nil, err
	}
	for i, task := range c.data {
		c.byID[xxh3.HashString(task.File.FilePath())] = i
	}
	read := map[string]lake.Positions{}
	for _, f := range c.deletes {
		if f.ContentType() != iceberg.EntryContentPosDeletes {
			c.hasEqualities = true
			continue
		}
		positions, isKnown := x.positions[t.Name][f.FilePath()]
		if !isKnown {
			if positions, err = t.ReadPositions(ctx, f); err != nil {
				return nil, err
			}
		}
		read[f.FilePath()] = positions
		for path, rows := range positions {
			c.deleted.AddAll(path, rows)
		}
	}
	if x.positions == nil {
		x.positions = map[string]map[string]lake.Positions{}
	}
	x.positions[t.Name] = read
	return c, nil
}

// locate gives the index the positions of the rows in each file that is new to it, whoever has written that.
func (c *contents) locate(ctx context.Context, s *shelf, keyColumns []string) error {
	keys := selection{table: c.table}
	keyAt := keys.addAll(keyColumns)
	listed, err := s.get(locatedItem, key{})
	var scratch, item, located []byte
	fresh := maps.Clone(c.byID)
	for id := range slices.Chunk(listed, 8) {
		if _, isLive := c.byID[binary.BigEndian.Uint64(id)]; isLive {
			located = append(located, id...)
			delete(fresh, binary.BigEndian.Uint64(id))
		}
	}
	if err != nil || len(fresh) == 0 {
		return err
	}
	// A file that has left is forgotten first, since a rollback can bring it back after its keys have moved on.
	if err := s.put(locatedItem, key{}, located); err != nil {
		return err
	}
	for id, i := range fresh {
		located = binary.BigEndian.AppendUint64(located, id)
		path := c.data[i].File.FilePath()
		err := c.table.Read(ctx, c.data[i], lake.Query{Fields: keys.fields}, func(b *lake.Batch) error {
			err := b.Load()
			for row := 0; row < b.Len && err == nil; row++ {
				if position := uint32(b.First) + uint32(row); !c.deleted.Has(path, position) {
					item = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(item[:0], id), position)
					err = s.put(locationItem, keyOf(b.Vectors, keyAt, row, &scratch), item)
				}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return cmp.Or(s.put(locatedItem, key{}, located), s.flush())
}

// rowAt returns the row that an item of the index locates. It reports false if there is no item, or that row has left the table.
func (c *contents) rowAt(item []byte) (at ref, isLive bool) {
	if item == nil {
		return at, false
	}
	i, isLive := c.byID[binary.BigEndian.Uint64(item)]
	at = ref{uint32(i), binary.BigEndian.Uint32(item[8:])}
	return at, isLive && !c.deleted.Has(c.data[i].File.FilePath(), at.row)
}

func partitionOf(f iceberg.DataFile) string {
	values := f.Partition()
	text := fmt.Sprint(f.SpecID())
	for _, id := range slices.Sorted(maps.Keys(values)) {
		text += fmt.Sprintf(" %#v", values[id])
	}
	return text
}

// writeDeletes writes a file for each partition that has some of the rows.
func (c *contents) writeDeletes(rows lake.Positions) (files []iceberg.DataFile, err error) {
	byPartition, like := map[string]lake.Positions{}, map[string]iceberg.DataFile{}
	for path, own := range rows {
		f := c.data[c.byID[xxh3.HashString(path)]].File
		partition := partitionOf(f)
		if byPartition[partition] == nil {
			byPartition[partition], like[partition] = lake.Positions{}, f
		}
		byPartition[partition][path] = own
	}
	partitions := slices.Collect(maps.Keys(byPartition))
	if partitions == nil {
		return nil, nil
	}
	files = make([]iceberg.DataFile, len(partitions))
	return files, cmp.Or(growth.SideBySide(len(files), func(i int) (err error) {
		files[i], err = c.table.WritePositions(like[partitions[i]], byPartition[partitions[i]])
		return err
	})...)
}
