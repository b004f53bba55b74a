// Package sqlite reads the index databases that came before file-based catalogs.
// It takes any schema level, and never writes to the file.
package sqlite

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	_ "modernc.org/sqlite" // the driver

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/manifest"
)

// IsDatabase reports whether the file starts as a sqlite database does.
func IsDatabase(name string) bool {
	const magic = "SQLite format 3\x00"
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, int64(len(magic))))
	return bytes.Equal(start, []byte(magic))
}

// FromImage reads the database at that path in an image.
func FromImage(ctx context.Context, img v1.Image, database string) (*catalog.Catalog, error) {
	database = path.Clean("/" + database)
	fsys, err := catalog.UnpackImage(img, database)
	if err != nil {
		return nil, err
	}
	in, err := fsys.Open(database[1:])
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the image has no file %s, where its index should be", database)
	} else if err != nil {
		return nil, err
	}
	defer in.Close()
	out, err := os.CreateTemp("", "operon-index-*.db")
	if err != nil {
		return nil, fmt.Errorf("a sqlite index needs a temporary directory: %w", err)
	}
	defer os.Remove(out.Name())
	_, err = io.Copy(out, in)
	if err := errors.Join(err, out.Close()); err != nil {
		return nil, fmt.Errorf("unpack %s: %w", database, err)
	}
	return read(ctx, out.Name(), database)
}

// Read reads a database file, and does not validate it. Like opm, it leaves
// out the bundles that the index marks as deprecated.
func Read(ctx context.Context, name string) (*catalog.Catalog, error) { return read(ctx, name, name) }

func read(ctx context.Context, name, label string) (*catalog.Catalog, error) {
	abs, err := filepath.Abs(name)
	if err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: abs, RawQuery: "mode=ro&immutable=1"}).String())
	if err != nil {
		return nil, err
	}
	defer db.Close()
	x := &index{db: db, catalog: catalog.New(), records: map[string]*catalog.Record{}, images: map[string][]string{}, skipRanges: map[string]string{}}
	for _, step := range []func(context.Context) error{x.readTables, x.readGraph, x.readFacts, x.readBundles, x.readPackages} {
		if err := step(ctx); err != nil {
			return nil, fmt.Errorf("sqlite index %s: %w", label, err)
		}
	}
	return x.catalog, nil
}

// index is a database on its way to being a catalog. Bundle names are unique across packages.
type index struct {
	db     *sql.DB
	tables []string

	links      []link
	records    map[string]*catalog.Record
	images     map[string][]string
	skipRanges map[string]string

	catalog *catalog.Catalog
	spool   catalog.Spool
}

// row has a table's values by column. NULL, and a column that this schema level lacks, are "".
type row map[string]string

// each visits the rows of a table, if this schema level has it.
func (x *index) each(ctx context.Context, table string, visit func(row) error) error {
	if table != "sqlite_master" && !slices.Contains(x.tables, table) {
		return nil
	}
	rows, err := x.db.QueryContext(ctx, "SELECT * FROM "+table)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	values := make([]any, len(columns))
	for i := range values {
		values[i] = new(sql.NullString)
	}
	for rows.Next() {
		if err := rows.Scan(values...); err != nil {
			return err
		}
		r := row{}
		for i, column := range columns {
			r[strings.ToLower(column)] = values[i].(*sql.NullString).String
		}
		if err := visit(r); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (x *index) readTables(ctx context.Context) error {
	err := x.each(ctx, "sqlite_master", func(r row) error {
		// A view could run for ever.
		if r["type"] == "table" {
			x.tables = append(x.tables, r["name"])
		}
		return nil
	})
	for _, table := range []string{"package", "channel_entry", "operatorbundle"} {
		if err == nil && !slices.Contains(x.tables, table) {
			err = fmt.Errorf("it has no table %q, so it is not an operator index", table)
		}
	}
	return err
}

func (x *index) readFacts(ctx context.Context) error {
	byEntry := map[string]string{}
	for _, l := range x.links {
		byEntry[l.id] = l.bundle
	}
	property := func(r row) catalog.RecordProperty { return catalog.RecordProperty{Type: r["type"], Value: r["value"]} }
	gvk := func(r row) catalog.GVK {
		return catalog.GVK{Group: r["group_name"], Version: r["version"], Kind: r["kind"]}
	}
	// The API tables were superseded by these two.
	hasProperties, hasDependencies := slices.Contains(x.tables, "properties"), slices.Contains(x.tables, "dependencies")
	for _, source := range []struct {
		table string
		use   bool
		add   func(*catalog.Record, row)
	}{
		{"properties", true, func(b *catalog.Record, r row) { b.Properties = append(b.Properties, property(r)) }},
		{"dependencies", true, func(b *catalog.Record, r row) { b.Dependencies = append(b.Dependencies, property(r)) }},
		{"api_provider", !hasProperties, func(b *catalog.Record, r row) { b.Provides = append(b.Provides, gvk(r)) }},
		{"api_requirer", !hasDependencies, func(b *catalog.Record, r row) { b.Requires = append(b.Requires, gvk(r)) }},
		{"related_image", true, func(b *catalog.Record, r row) { x.images[b.Name] = append(x.images[b.Name], r["image"]) }},
	} {
		if !source.use {
			continue
		}
		err := x.each(ctx, source.table, func(r row) error {
			if record := x.records[r["operatorbundle_name"]+byEntry[r["channel_entry_id"]]]; record != nil {
				source.add(record, r)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (x *index) readBundles(ctx context.Context) error {
	return x.each(ctx, "operatorbundle", func(r row) error {
		known := x.records[r["name"]]
		if known == nil || slices.ContainsFunc(known.Properties, func(p catalog.RecordProperty) bool { return p.Type == catalog.TypeDeprecated }) {
			return nil
		}
		record := *known
		record.Image, record.Version, x.skipRanges[record.Name] = r["bundlepath"], r["version"], r["skiprange"]
		objects, err := manifest.Documents("bundle "+record.Name, []byte(r["bundle"]))
		if err != nil {
			return err
		}
		for _, object := range objects {
			record.Objects = append(record.Objects, object.JSON)
		}
		// The CSV is absent from all but the heads of an index made in a semver mode.
		csv, _ := catalog.ParseCSV([]byte(r["csv"]))
		if _, stored := r["version"]; !stored {
			record.Version, x.skipRanges[record.Name] = csv.Spec.Version.String(), csv.Annotations["olm.skipRange"]
		}
		b, err := record.Bundle(&x.spool)
		if err != nil {
			return err
		}
		b.RelatedImages = catalog.RelatedImagesOf(csv, x.images[b.Name]...)
		x.catalog.Put(b)
		return nil
	})
}

func (x *index) readPackages(ctx context.Context) error {
	x.putEntries()
	return x.each(ctx, "package", func(r row) error {
		p := x.catalog.Package(r["name"])
		if p == nil {
			return nil
		}
		p.Implied, p.DefaultChannel = false, r["default_channel"]
		if csv, err := p.DefaultCSV(); err == nil {
			p.Icon = catalog.IconOf(csv)
		}
		return x.spool.KeepIcon(p)
	})
}
