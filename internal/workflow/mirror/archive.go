package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/gofrs/flock"

	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/progress"
)

// An archive is an OCI layout in a tar file, with each image under the name that the catalog has for it.
const (
	archiveFormat = 1
	contentsFile  = "operon-mirror.json"
	catalogEntry  = "localhost/operon-mirror/catalog:latest"
)

func (o Options) openArchive() (load *cargo, closeFile func() error, err error) {
	if o.narrows() || len(o.Platforms) > 0 || o.CatalogBase != "" {
		return nil, nil, errors.New("an archive is copied whole; choose packages and shape the catalog when you write it")
	}
	file, err := os.Open(o.Source)
	if err != nil {
		return nil, nil, err
	}
	if load, err = readCargo(file); err != nil {
		_ = file.Close()
		return nil, nil, fmt.Errorf("%s is not a complete archive of 'operon mirror': %w", o.Source, err)
	}
	return load, file.Close, nil
}

func readCargo(file *os.File) (*cargo, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	archive, err := image.OpenArchive(file, info.Size())
	if err != nil {
		return nil, err
	}
	load := &cargo{fetch: func(_ context.Context, ref string) (image.Artifact, error) { return archive.Artifact(ref) }}
	if err := archive.ReadJSON(contentsFile, load); err != nil {
		return nil, err
	}
	if load.Format != archiveFormat {
		return nil, fmt.Errorf("it has format %d, which needs a newer Operon", load.Format)
	}
	load.catalog, err = archive.Artifact(catalogEntry)
	return load, err
}

// toArchive writes beside the destination, to a file that stays after a failure for the next run to continue.
func (o Options) toArchive(ctx context.Context, step *progress.Step, load *cargo, result *Result) error {
	partial := o.Destination + ".partial"
	file, err := os.OpenFile(partial, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	lock := flock.New(partial)
	if free, err := lock.TryLock(); !free {
		return cmp.Or(err, fmt.Errorf("another process is writing %s", partial))
	}
	defer lock.Close()

	archive, err := image.ResumeArchive(file)
	if err != nil {
		return err
	}
	contents := cargo{Format: archiveFormat, Name: load.Name}
	for i, item := range result.Images {
		step.Statusf("%d of %d", i+1, len(result.Images))
		if err := cmp.Or(archive.Add(item.Source, item.artifact), ctx.Err()); err != nil {
			return resumable(fmt.Errorf("copy %s: %w", item.Source, err))
		}
		contents.Images = append(contents.Images, item.Source)
	}
	if err := archive.Add(catalogEntry, load.catalog); err != nil {
		return resumable(fmt.Errorf("copy the catalog: %w", err))
	}
	if err := cmp.Or(archive.AddJSON(contentsFile, contents), archive.Close(), file.Sync()); err != nil {
		return resumable(err)
	}
	return os.Rename(partial, o.Destination)
}
