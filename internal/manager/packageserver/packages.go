package packageserver

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/duration"

	"operon.dev/operon/internal/manager/packageapi"
)

const nameField = "metadata.name"

// selected yields the packages that a request names. They are described one at a time, and not kept.
func (s *server) selected(c call) (iter.Seq2[packageapi.Listing, *packageapi.PackageManifest], error) {
	byLabel, err := labels.Parse(c.URL.Query().Get("labelSelector"))
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	byField, err := fields.ParseAndTransformSelector(c.URL.Query().Get("fieldSelector"), func(field, value string) (string, string, error) {
		if field != nameField {
			return "", "", fmt.Errorf("field label not supported: %s; only %s is", field, nameField)
		}
		return field, value, nil
	})
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	sources, err := s.sources(c)
	return func(yield func(packageapi.Listing, *packageapi.PackageManifest) bool) {
		for _, source := range sources {
			if source.Content == nil {
				continue
			}
			for _, pkg := range source.Content.Catalog.Packages {
				if c.info.Name != "" && c.info.Name != pkg.Name || !byField.Matches(fields.Set{nameField: pkg.Name}) {
					continue
				}
				l := packageapi.Listing{Source: source.Object, Package: pkg}
				if m := l.Manifest(c.info.Namespace); m != nil && byLabel.Matches(labels.Set(m.Labels)) && !yield(l, m) {
					return
				}
			}
		}
	}, err
}

func (s *server) first(c call) (packageapi.Listing, *packageapi.PackageManifest, error) {
	selected, err := s.selected(c)
	if err != nil {
		return packageapi.Listing{}, nil, err
	}
	for l, m := range selected {
		return l, m, nil
	}
	return packageapi.Listing{}, nil, c.notFound()
}

func (s *server) listPackages(c call) error {
	selected, err := s.selected(c)
	if err != nil {
		return err
	}
	if c.wantsTable() {
		table := newTable()
		for _, m := range selected {
			table.Rows = append(table.Rows, c.row(m))
		}
		return c.answer(table)
	}
	w, separator := c.ResponseWriter, ""
	c.contentType("application/json")
	fmt.Fprintf(w, `{"kind":"%sList","apiVersion":%q,"metadata":{},"items":[`, packageapi.ManifestKind, packageapi.GroupVersion)
	for _, m := range selected {
		_, _ = io.WriteString(w, separator)
		if separator = ","; json.NewEncoder(w).Encode(m) != nil {
			panic(http.ErrAbortHandler)
		}
	}
	_, _ = io.WriteString(w, "]}\n")
	return nil
}

func (s *server) getPackage(c call) error {
	_, m, err := s.first(c)
	if err != nil {
		return err
	}
	if !c.wantsTable() {
		return c.answer(m)
	}
	table := newTable()
	table.Rows = append(table.Rows, c.row(m))
	return c.answer(table)
}

func (s *server) getIcon(c call) error {
	l, _, err := s.first(c)
	if err != nil {
		return err
	}
	icon, header := l.Icon(), c.ResponseWriter.Header()
	c.contentType(icon.MediaType)
	header.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(icon.Data)))
	// An SVG from a catalog must not run scripts in the origin of the API server or of a console.
	header.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; sandbox")
	header.Set("X-Content-Type-Options", "nosniff")
	http.ServeContent(c.ResponseWriter, c.Request, "", time.Time{}, bytes.NewReader(icon.Data))
	return nil
}

func (c call) wantsTable() bool {
	preferred, _, _ := strings.Cut(c.Request.Header.Get("Accept"), ",")
	return strings.Contains(preferred, "as=Table")
}

func newTable() *metav1.Table {
	return &metav1.Table{
		APIVersion: metav1.SchemeGroupVersion.String(), Kind: "Table",
		ColumnDefinitions: []metav1.TableColumnDefinition{
			{Name: "Name", Type: "string", Format: "name"}, {Name: "Catalog", Type: "string"}, {Name: "Age", Type: "string"},
		},
		Rows: []metav1.TableRow{},
	}
}

func (c call) row(m *packageapi.PackageManifest) metav1.TableRow {
	var object any = metav1.PartialObjectMetadata{
		APIVersion: metav1.SchemeGroupVersion.String(), Kind: "PartialObjectMetadata", ObjectMeta: m.ObjectMeta,
	}
	if c.URL.Query().Get("includeObject") == string(metav1.IncludeObject) {
		object = m
	}
	raw, _ := json.Marshal(object) // It was all read from JSON.
	return metav1.TableRow{
		Cells:  []any{m.Name, m.Status.CatalogSourceDisplayName, duration.HumanDuration(time.Since(m.CreationTimestamp.Time))},
		Object: runtime.RawExtension{Raw: raw},
	}
}
