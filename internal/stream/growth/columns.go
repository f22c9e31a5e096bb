package growth

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/parser"
)

// grow returns the additions of a table, which may be nil, with those that a request asks for and there is room for.
// It also says in words what is new.
func grow(r *parser.Request, t *lake.Table, added *contract.Additions) (_ *contract.Additions, news []string) {
	if r.Columns == nil && !r.Overflows && r.Origin == "" {
		return added, nil
	}
	before := cmp.Or(added, &contract.Additions{})
	if r.Origin != "" && cmp.Or(before.Origin, r.Origin) != r.Origin { // a rival has given the table to another
		return added, nil
	}
	grown := r.Contract.With(before)
	n := namer{table: t, grown: grown, asked: r.Columns, taken: map[string][]string{}, renamed: map[string][]string{}}
	columns, isAnyLeft := n.name(r.Contract, before.Columns, grown.RoomForColumns())
	after := &contract.Additions{Columns: slices.Clone(before.Columns), Origin: before.Origin, Key: before.Key}
	if r.Origin != "" {
		news = followOrigin(r, after)
	}
	for i, path := range r.Contract.ColumnsOf(slices.Concat(before.Columns, columns))[len(before.Columns):] {
		if path == nil { // a struct or list that has got no leaf
			continue
		}
		a := columns[i]
		if after.Columns = append(after.Columns, a); !a.IsItem {
			f := contract.Field{Type: a.Type, Precision: a.Precision, Scale: a.Scale}
			news = append(news, fmt.Sprintf("add the column %s (%s)", strings.Join(path, "."), f.TypeName()))
		}
	}
	if after.Overflows = before.Overflows || r.Overflows || isAnyLeft; after.Overflows && !before.Overflows {
		news = append(news, "add the column "+contract.UnknownColumn+", for the keys that can get no column")
	}
	if news == nil {
		return added, nil
	}
	return after, news
}

// followOrigin gives additions the name and key of a mirrored table, unless they have one, and widens their columns as it has.
func followOrigin(r *parser.Request, added *contract.Additions) (news []string) {
	if added.Origin == "" {
		added.Origin, news = r.Origin, append(news, "take the changes of "+r.Origin)
	}
	if added.Key == nil && len(r.Key) > 0 {
		added.Key, news = r.Key, append(news, "go by the key "+strings.Join(r.Key, ", "))
	}
	for _, wider := range r.Columns {
		i := slices.IndexFunc(added.Columns, func(a contract.Addition) bool { return a.Path() == wider.Path() })
		if i >= 0 && wider.Widens(&added.Columns[i]) {
			a := &added.Columns[i]
			a.Type, a.Precision = wider.Type, wider.Precision
			news = append(news, "widen the column of "+a.Path())
		}
	}
	return news
}

// namer names the columns of one request.
type namer struct {
	table *lake.Table // nil if it is yet to be made
	// grown is the contract with the additions so far.
	grown *contract.Contract
	asked []contract.Addition
	// taken has the names in each struct, by its dotted path.
	taken map[string][]string
	// renamed has the path of each new column, by the dotted one that it had under its provisional name.
	renamed map[string][]string
}

// name returns those of the asked columns that have a place and fit into room. It reports whether any key is left without a column.
func (n *namer) name(c *contract.Contract, before []contract.Addition, room int) (named []contract.Addition, isAnyLeft bool) {
	provisional := slices.Clone(n.asked)
	for i := range provisional {
		if !provisional[i].IsItem {
			provisional[i].Name = "\x00" + strconv.Itoa(i) // no field has that
		}
	}
	for i, path := range c.ColumnsOf(slices.Concat(before, provisional))[len(before):] {
		a := n.asked[i]
		if path == nil {
			isAnyLeft = isAnyLeft || !a.IsContainer() && !n.grown.Reads(a.Path())
			continue
		}
		if a.Type != contract.Struct && a.Type != contract.List {
			if room--; room < 0 {
				return named, true
			}
		}
		parent := path[:len(path)-1]
		if final, isNew := n.renamed[strings.Join(parent, ".")]; isNew {
			parent = final
		}
		last := path[len(path)-1]
		if !a.IsItem {
			last = n.nameIn(parent, &a)
		} else if stored, exists := n.storedAt(parent, last); exists {
			adopt(&a, stored.Type)
		}
		n.renamed[strings.Join(path, ".")], named = append(slices.Clip(parent), last), append(named, a)
	}
	return named, isAnyLeft
}

func (n *namer) storedAt(parent []string, name string) (iceberg.NestedField, bool) {
	if n.table == nil {
		return iceberg.NestedField{}, false
	}
	return n.table.ColumnAt(append(slices.Clip(parent), name))
}

// nameIn names a column as init would. It takes one that the table has and no field fills, if that suits the value.
func (n *namer) nameIn(parent []string, a *contract.Addition) string {
	dotted := strings.Join(parent, ".")
	if n.taken[dotted] == nil {
		n.taken[dotted] = n.namesIn(parent)
	}
	avoided := slices.Clip(n.taken[dotted])
	if contract.NameFor(a.Key, nil) != a.Key { // "User ID" must not take the name of the key User_ID
		for _, other := range n.asked {
			if other.In == a.In {
				avoided = append(avoided, other.Key)
			}
		}
	}
	for {
		a.Name = contract.NameFor(a.Key, avoided)
		if stored, exists := n.storedAt(parent, a.Name); !exists || n.holdsItems(stored.Type, a) && adopt(a, stored.Type) {
			n.taken[dotted] = append(n.taken[dotted], a.Name)
			return a.Name
		}
		avoided = append(avoided, a.Name)
	}
}

// holdsItems reports whether a column's items, if it is a list or map, suit those that are asked for.
func (n *namer) holdsItems(stored iceberg.Type, a *contract.Addition) bool {
	nested, isNested := stored.(iceberg.NestedType)
	i := slices.IndexFunc(n.asked, func(item contract.Addition) bool { return item.IsItem && item.In == a.Path() })
	if !isNested || i < 0 {
		return true
	}
	item, items := n.asked[i], nested.Fields()[len(nested.Fields())-1].Type
	return n.holdsItems(items, &item) && adopt(&item, items)
}

// namesIn lists the names that no new column of a struct, or of the table, may have.
func (n *namer) namesIn(parent []string) []string {
	fields, names := slices.Concat(n.grown.Fields, n.grown.Added), []string{}
	for _, name := range parent {
		switch i := contract.IndexOf(fields, name); {
		case len(fields) == 1 && fields[0].Name == "": // the items of a list or map
			fields = fields[0].Parts()
		case i >= 0:
			fields = fields[i].Parts()
		default:
			fields = nil
		}
	}
	for _, f := range fields {
		names = append(names, f.Name, f.RenamedFrom)
	}
	if len(parent) == 0 {
		names = append(names, contract.ReservedNames()...)
	}
	if n.table == nil {
		return names
	}
	for _, barred := range n.table.BarredNames() {
		if path := strings.Split(barred, "."); slices.Equal(path[:len(path)-1], parent) {
			names = append(names, path[len(path)-1])
		}
	}
	return names
}

// adopt gives an addition the type of a column, and reports false if that is not for such values.
func adopt(a *contract.Addition, stored iceberg.Type) bool {
	isNumber := slices.Contains([]contract.Type{contract.Int, contract.Long, contract.Double, contract.Decimal}, a.Type)
	decimal, isDecimal := stored.(iceberg.DecimalType)
	switch kind := stored.Type(); {
	case isNumber && isDecimal:
		a.Type, a.Precision, a.Scale, a.Exact = contract.Decimal, decimal.Precision(), decimal.Scale(), false
	case isNumber && (kind == "int" || kind == "long" || kind == "double"):
		a.Type, a.Precision, a.Scale, a.Exact = contract.Type(kind), 0, 0, kind == "double"
	case kind == "string" && a.Type == contract.Timestamp:
		a.Type = contract.String
	case kind == "string" && a.Type == contract.JSON:
	case kind == "map":
		return a.Type == contract.Map && stored.(*iceberg.MapType).KeyType.Type() == "string"
	default:
		return kind == string(a.Type) || kind == "timestamptz" && a.Type == contract.Timestamp
	}
	return true
}
