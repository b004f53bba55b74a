package gobuild

import (
	"archive/zip"
	"encoding/pem"
	"errors"
	"io/fs"

	"golang.org/x/crypto/x509roots/fallback/bundle"

	"operon.dev/operon/internal/image"
)

const (
	// User is the numeric user and group that images run as, unless the pod says otherwise. Any other works as well.
	User = "65532:65532"
	// UserHome is that user's directory in the built-in base.
	UserHome = "/home/nonroot"
	// SearchPath is the built-in base's one environment variable.
	SearchPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

var writableDirectories = []image.File{
	{Path: UserHome, Mode: fs.ModeDir | 0o770, UID: 65532},
	{Path: "/tmp", Mode: fs.ModeDir | fs.ModeSticky | 0o777},
}

const (
	passwd = "root:x:0:0:root:/root:/sbin/nologin\nnonroot:x:65532:65532:nonroot:/home/nonroot:/sbin/nologin\n"
	group  = "root:x:0:\nnonroot:x:65532:\n"
)

// contents says what goes into an image with a program. Its exported fields are part of the cache key.
type contents struct {
	// Names has the program's path, and then the links to it.
	Names   []string
	OwnBase bool
	// zones is the Go toolchain's archive of time zones, if there is one.
	zones string
}

// layers puts the built-in base in a layer of its own, which a registry is sent only once.
func (c contents) layers(program string) ([][]image.File, error) {
	own := []image.File{{Path: c.Names[0], Mode: 0o755, Source: program}}
	for _, name := range c.Names[1:] {
		own = append(own, image.File{Path: name, Link: c.Names[0]})
	}
	if !c.OwnBase {
		return [][]image.File{own}, nil
	}
	base, err := timeZones(c.zones)
	base = append(base,
		image.File{Path: "/etc/passwd", Data: []byte(passwd)},
		image.File{Path: "/etc/group", Data: []byte(group)},
		image.File{Path: "/etc/ssl/certs/ca-certificates.crt", Data: certificateRoots()},
	)
	return [][]image.File{append(base, writableDirectories...), own}, err
}

// certificateRoots are Mozilla's, as the Go project publishes them, so the build machine leaves no trace.
func certificateRoots() []byte {
	var roots []byte
	for root := range bundle.Roots() {
		// PEM cannot say that a root is trusted only up to a date.
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}

func timeZones(archive string) ([]image.File, error) {
	zones, err := zip.OpenReader(archive)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer zones.Close()
	var files []image.File
	err = fs.WalkDir(zones, ".", func(name string, zone fs.DirEntry, err error) error {
		if err != nil || zone.IsDir() {
			return err
		}
		data, err := fs.ReadFile(zones, name)
		files = append(files, image.File{Path: "/usr/share/zoneinfo/" + name, Data: data})
		return err
	})
	return files, err
}
