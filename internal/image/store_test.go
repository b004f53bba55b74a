package image_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/image/imagetest"
)

func TestTheStoreKeepsOnlyWhatWaitsForGood(t *testing.T) {
	t.Parallel()
	registry, h := imagetest.Start(t), home.At(t.TempDir())
	client := image.NewClient(image.Options{Home: h})
	check(t, client.Save(registry.Host+"/waiting", saying("replaced")))
	check(t, client.Save(registry.Host+"/waiting", saying("waiting")))
	check(t, client.Save(registry.Host+"/pushed", saying("pushed")))
	must(client.PushStored(t.Context(), registry.Host+"/pushed", registry.Host+"/pushed"))
	check(t, filepath.WalkDir(h.Data, func(file string, _ fs.DirEntry, _ error) error {
		return os.Chtimes(file, time.Time{}, time.Now().AddDate(-1, 0, 0))
	}))

	check(t, client.Save(registry.Host+"/new", saying("new")))
	wantText(t, client, registry.Host+"/waiting", "waiting")
	if blobs := must(filepath.Glob(filepath.Join(h.Data, "images", "blobs", "*", "*"))); len(blobs) != 6 {
		t.Errorf("%d blobs are left, not those of two images", len(blobs))
	}
}
