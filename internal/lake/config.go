package lake

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/lake/objects"
	"github.com/sluice/sluice/internal/lake/properties"
)

// Config says where the tables are. Workers get it with the job, so it holds
// no secret: each process finds those for itself, as Resolve does.
type Config struct {
	// Warehouse is the URI under which sluice keeps what is in no table.
	Warehouse string `json:"warehouse"`
	// Through is set if Warehouse is that table's folder, which its credentials open.
	Through string `json:"through,omitempty"`
	// Catalog is a name in the user's settings, and File has more of them.
	Catalog string `json:"catalog,omitempty"`
	File    string `json:"file,omitempty"`
	// Properties are Iceberg's, of the catalog and the stores. With no type, the catalog is the SQLite file in Warehouse.
	Properties map[string]string `json:"properties,omitempty"`
	// Withheld names the properties that may be secrets.
	Withheld []string `json:"withheld,omitempty"`
}

// Choice is what a user said of where the tables are.
type Choice struct {
	// Catalog is a name, a URI, glue or hadoop; or nothing, for the SQLite file in the warehouse.
	Catalog, Warehouse, File string
	// Options are properties, as KEY=VALUE.
	Options []string
	// ArchiveOnly is set if no table will be opened, so that a warehouse in an object store needs no catalog.
	ArchiveOnly bool
}

// nameKey is the property with a SQL catalog's name, which is part of its rows.
const nameKey = "name"

// resolved has all properties, secrets too, of each Config that this process has met.
var resolved sync.Map

func (c Config) key() string { return fmt.Sprint(c.Catalog, c.File, c.Properties) }

// Resolve reads the user's settings, and refuses what cannot work. It connects to no catalog.
func Resolve(choice Choice) (Config, error) {
	c := Config{File: choice.File}
	if !strings.Contains(choice.Catalog, ":") {
		c.Catalog = choice.Catalog
	}
	if c.File != "" && c.Catalog == "" {
		return c, fault.Usagef("--catalog-config needs --catalog, with the name of a catalog in that file")
	}
	p, names, err := properties.OfCatalog(c.Catalog, c.File)
	if err != nil {
		return c, err
	}
	switch _, isKind := kinds[c.Catalog]; {
	case c.Catalog == "" && choice.Catalog != "":
		p["uri"] = choice.Catalog
	case slices.Contains(names, c.Catalog):
		p[nameKey] = cmp.Or(p[nameKey], c.Catalog)
	case isKind:
		p["type"] = c.Catalog
	case c.Catalog != "":
		return c, fault.Usagef("no catalog %q is set up under `catalog:` in %s, and it is no URI; %s", c.Catalog,
			cmp.Or(c.File, ".pyiceberg.yaml or .iceberg-go.yaml"), hint.For(c.Catalog, append(names, "glue", "hadoop")))
	}
	if err := addOptions(p, choice.Options); err != nil {
		return c, err
	}
	if hasNoCatalog := choice.Catalog == "" && p["type"] == "" && p["uri"] == ""; hasNoCatalog && choice.ArchiveOnly {
		c.Warehouse, err = location(cmp.Or(choice.Warehouse, "./warehouse"))
	} else if hasNoCatalog {
		err = c.embedIn(cmp.Or(choice.Warehouse, "./warehouse"))
	} else {
		err = c.complete(p, choice.Warehouse)
	}
	c.Properties, c.Withheld = withoutSecrets(p), slices.DeleteFunc(slices.Sorted(maps.Keys(p)), IsPublic)
	resolved.Store(c.key(), iceberg.Properties(p))
	return c, err
}

// knownOptions catch a slip that would send requests elsewhere. Other keys pass, since a REST catalog may know them.
var knownOptions = func() []string {
	keys := strings.Fields(`type name uri warehouse prefix token credential scope audience resource oauth2-server-uri glue.id s3.anonymous
		s3.force-virtual-addressing s3.path-style-access gcs.service.host gcs.endpoint gcs.oauth2.token gcs.keypath gcs.jsonkey gcs.no-auth
		rest.sigv4-enabled rest.signing-region rest.signing-name s3.sse.type s3.sse.key s3.sse.md5 s3.acl
		gcs.kms-key-name gcs.encryption-key gcs.decryption-key`)
	for _, service := range []string{"s3.", "glue.", "client.", "rest."} {
		for key := range strings.FieldsSeq(
			"endpoint region access-key-id secret-access-key session-token role-arn role-session-name profile-name proxy-uri") {
			keys = append(keys, service+key)
		}
	}
	return keys
}()

func addOptions(p map[string]string, options []string) error {
	for _, option := range options {
		key, value, hasValue := strings.Cut(option, "=")
		if !hasValue {
			return fault.Usagef("--catalog-option takes KEY=VALUE, such as s3.region=eu-west-1")
		}
		if nearest, isLikely := hint.Nearest(key, knownOptions); isLikely &&
			!slices.Contains(knownOptions, key) && strings.Count(key, ".") == strings.Count(nearest, ".") {
			return fault.Usagef("unknown --catalog-option %s; did you mean %s?", key, nearest)
		}
		p[key] = value
	}
	return nil
}

func (c *Config) embedIn(warehouse string) (err error) {
	if !IsLocal(warehouse) {
		return fault.Usagef(
			"a warehouse in an object store needs a --catalog, since a SQLite file cannot commit atomically there; see --help")
	}
	c.Warehouse, err = location(warehouse)
	return err
}

// kinds has each type of catalog, with the schemes of a URI that imply it.
var kinds = map[string][]string{"rest": {"http", "https"}, "sql": {"postgresql", "postgres", "sqlite"}, "glue": nil, "hadoop": nil}

// complete settles a catalog's type and warehouse.
func (c *Config) complete(p map[string]string, warehouse string) (err error) {
	p["uri"] = strings.TrimPrefix(p["uri"], "jdbc:")
	scheme, _, _ := strings.Cut(p["uri"], "://")
	scheme, _, _ = strings.Cut(scheme, "+")
	kind := strings.Replace(strings.ToLower(p["type"]), "jdbc", "sql", 1)
	for implied, schemes := range kinds {
		if kind == "" && slices.Contains(schemes, scheme) {
			kind = implied
		}
	}
	schemes, isKnown := kinds[kind]
	if p["uri"] == "" && (kind == "" || schemes != nil) {
		return fault.Usagef("the catalog has no uri; its settings are %s",
			strings.Join(slices.DeleteFunc(slices.Sorted(maps.Keys(p)), func(key string) bool { return p[key] == "" }), ", "))
	}
	p["type"] = kind
	if !isKnown || schemes != nil && !slices.Contains(schemes, scheme) || scheme == "sqlite" && sqliteFile(p["uri"]) == "" {
		return fault.Usagef(
			"cannot use that catalog; sluice takes a REST catalog (https://...), PostgreSQL (postgresql://...), SQLite (sqlite:///FILE), glue or hadoop")
	}
	if file := sqliteFile(p["uri"]); file != "" {
		if file, err = filepath.Abs(file); err != nil {
			return err
		}
		p["uri"] = "sqlite:///" + file
	}
	// A REST catalog's warehouse may be a name of its own, such as BigLake's bq://, and no location.
	isLocation := func(s string) bool {
		return kind != "rest" || objects.IsURI(s) || strings.HasPrefix(s, "file:") || filepath.IsAbs(s) || strings.HasPrefix(s, ".")
	}
	if warehouse != "" && (kind != "rest" || !isLocation(warehouse)) {
		p["warehouse"] = warehouse
	}
	warehouse = cmp.Or(warehouse, p["warehouse"])
	switch {
	case warehouse == "" && (kind == "sql" || kind == "hadoop"):
		return fault.Usagef("the catalog has no warehouse; give --warehouse, with the folder of its tables")
	case warehouse == "" || !isLocation(warehouse):
		return nil
	case kind == "hadoop" && !IsLocal(warehouse):
		return fault.Usagef(
			"a Hadoop catalog cannot commit atomically on %s; use a local or shared folder, or a REST, SQL or Glue catalog", warehouse)
	}
	c.Warehouse, err = location(warehouse)
	if kind != "rest" {
		p["warehouse"] = c.Warehouse
	}
	return err
}

// IsSelfCleaning reports whether a location is in a bucket of S3 Tables, which deletes each file that no table names.
func IsSelfCleaning(uri string) bool {
	_, rest, _ := strings.Cut(uri, "://")
	bucket, _, _ := strings.Cut(rest, "/")
	return strings.HasSuffix(bucket, "--table-s3")
}

// location returns a warehouse as a URI.
func location(warehouse string) (string, error) {
	if IsSelfCleaning(warehouse) {
		return "", fault.Usagef("S3 Tables deletes what is in no table from %s; give a location in another bucket as --warehouse",
			warehouse)
	}
	if objects.IsURI(warehouse) {
		return strings.TrimRight(warehouse, "/"), nil
	}
	if !IsLocal(warehouse) {
		return "", fault.Usagef("cannot keep tables in %s; a warehouse is a folder, s3://BUCKET/FOLDER or gs://BUCKET/FOLDER", warehouse)
	}
	path, err := filepath.Abs(LocalPath(warehouse))
	if strings.ContainsAny(path, "#?") {
		return "", fault.Usagef("Iceberg readers cannot open tables under %s, for the # or ? in it; choose another --warehouse", path)
	}
	return "file://" + path, err
}

var public = regexp.MustCompile(`^(type|name|warehouse|prefix|scope|audience|resource|jdbc\.user|glue\.id|gcs\.(service\.host|no-auth|keypath)|ssl\.(cabundle|client\.cert|client\.key)|` +
	`s3\.(sse\.type|acl|write\.tags\..*)|gcs\.kms-key-name|(rest\.)?auth\.type|` +
	`rest\.(sigv4-enabled|signing-.*|authorization-url)|.*(uri|\.endpoint|\.region|\.role-arn|\.role-session-name|\.anonymous|-addressing|-style-access|-access-delegation))$`)

var publicInURI = regexp.MustCompile(
	`^(user|host|port|dbname|search_path|application_name|connect_timeout|target_session_attrs|ssl(mode|rootcert|cert|key))$`)

// IsPublic reports whether a property is known to be no secret.
func IsPublic(key string) bool { return public.MatchString(key) }

func withoutSecrets(p map[string]string) map[string]string {
	kept := map[string]string{}
	for key, value := range p {
		if IsPublic(key) {
			kept[key] = WithoutPassword(value)
		}
	}
	return kept
}

// WithoutPassword takes the password out of a URI, and any parameter that may be one.
func WithoutPassword(value string) string {
	if value = strings.TrimPrefix(value, "jdbc:"); !strings.ContainsAny(value, "@?") ||
		IsLocal(value) || objects.IsURI(value) || sqliteFile(value) != "" {
		return value
	}
	address, err := url.Parse(value)
	if err != nil || address.Opaque != "" {
		return ""
	}
	if address.User != nil {
		address.User = url.User(address.User.Username())
	}
	query := address.Query()
	maps.DeleteFunc(query, func(name string, _ []string) bool { return !publicInURI.MatchString(name) })
	address.RawQuery = query.Encode()
	return address.String()
}

// all returns the properties with their secrets. A worker takes those from its own settings and environment.
func (c Config) all() (iceberg.Properties, error) {
	if known, ok := resolved.Load(c.key()); ok {
		return known.(iceberg.Properties), nil
	}
	p, _, err := properties.OfCatalog(c.Catalog, c.File)
	if err != nil {
		return nil, err
	}
	if uri := os.Getenv("SLUICE_CATALOG"); strings.Contains(uri, ":") {
		p["uri"] = uri
	}
	if err := addOptions(p, strings.Fields(os.Getenv("SLUICE_CATALOG_OPTION"))); err != nil {
		return nil, err
	}
	for key, value := range c.Properties {
		if p[key] = strings.TrimPrefix(p[key], "jdbc:"); WithoutPassword(p[key]) != value {
			p[key] = value
		}
	}
	if lacking := slices.DeleteFunc(slices.Clone(c.Withheld), func(key string) bool { return p[key] != "" }); len(lacking) > 0 {
		slog.Warn("the command has settings that this worker lacks, so it goes by the machine's own credentials",
			"names", strings.Join(lacking, " "))
	}
	for _, key := range []string{"s3.sse.key", "gcs.encryption-key"} {
		if slices.Contains(c.Withheld, key) && p[key] == "" {
			return nil, fault.Permanentf("this worker lacks the setting %s, and does not write without it; put that in --catalog-config",
				key)
		}
	}
	if c.IsEmbedded() {
		delete(p, "type")
	}
	resolved.Store(c.key(), iceberg.Properties(p))
	return iceberg.Properties(p), nil
}

// IsEmbedded reports whether the catalog is the SQLite file in the warehouse.
func (c Config) IsEmbedded() bool { return c.Properties["type"] == "" }

// IsSQLite reports whether the catalog is a file that only this machine can use.
func (c Config) IsSQLite() bool { return c.IsEmbedded() || sqliteFile(c.Properties["uri"]) != "" }

func (c Config) embedded() iceberg.Properties {
	return iceberg.Properties{"uri": "sqlite:///" + filepath.Join(LocalPath(c.Warehouse), "catalog.db"), "warehouse": c.Warehouse}
}

// Objects returns the object store of a URI.
func (c Config) Objects(uri string) (*objects.Store, error) {
	p, err := c.all()
	if err != nil {
		return nil, err
	}
	return objects.At(uri, p)
}

// StorageAt returns the storage that holds a URI.
func (c Config) StorageAt(uri string) (Storage, error) {
	if c.Through != "" && !IsLocal(uri) && strings.HasPrefix(uri, c.Warehouse+"/") {
		return c.throughStorage(), nil
	}
	p, err := c.all()
	if err != nil {
		return nil, err
	}
	return storageAt(p, uri)
}
