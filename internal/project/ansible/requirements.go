package ansible

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
)

const requirementsFile = "requirements.yml"

// requirements is the file's content. Its entries are as ansible-galaxy takes them.
type requirements struct {
	Collections []any `json:"collections,omitempty"`
	Roles       []any `json:"roles,omitempty"`
}

func readRequirements(p *project.Project) (r requirements, err error) {
	data, err := os.ReadFile(p.Path(requirementsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err != nil {
		return r, err
	}
	// The file's old form is a list of roles.
	if manifest.Unmarshal(requirementsFile, data, &r.Roles) == nil {
		return r, nil
	}
	err = manifest.Unmarshal(requirementsFile, data, &r)
	return r, err
}

// requiredFiles returns what requirements.yml lists, as files under an image's home directory. A collection comes from
// this machine if it has a version that will do, as any does for a local image. The rest is left to ansible-galaxy.
func requiredFiles(ctx context.Context, p *project.Project, h home.Home, imageHome string, local bool) (files []image.File, err error) {
	wanted, err := readRequirements(p)
	if err != nil || !local && len(wanted.Collections)+len(wanted.Roles) == 0 {
		return nil, err
	}
	m, err := findAnsible(ctx, p.Dir)
	if err != nil {
		return nil, err
	}
	// The project's own go into the image anyway.
	own := machine{configured: []string{p.Path("collections")}}
	taken, missing := map[string]collection{}, requirements{Roles: wanted.Roles}
	for _, entry := range wanted.Collections {
		name, versions := galaxyName(entry)
		found := map[string]collection{}
		if _, vendored := own.find(name); vendored || m.gather(name, versions, local, found) {
			maps.Copy(taken, found)
		} else {
			missing.Collections = append(missing.Collections, entry)
		}
	}
	collections := path.Join(imageHome, ".ansible/collections")
	if len(missing.Collections)+len(missing.Roles) > 0 {
		dir, err := install(ctx, p, h, missing)
		if err != nil {
			return nil, err
		}
		if files, err = filesOf(dir, imageHome); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(taken)) {
		c, at := taken[name], path.Join(collections, collectionDir(name))
		// Two versions in one directory would be neither.
		files = slices.DeleteFunc(files, func(f image.File) bool { return strings.HasPrefix(f.Path, at+"/") })
		if local && c.bundled {
			continue
		}
		more, err := filesOf(c.dir, at)
		if err != nil {
			return nil, err
		}
		files = append(files, more...)
	}
	return files, nil
}

var collectionName = regexp.MustCompile(`^\w+\.\w+$`)

// galaxyName returns the name and versions that an entry asks for. The name is "" if it gives a place instead.
func galaxyName(entry any) (name, versions string) {
	fields, _ := entry.(map[string]any)
	if name, _ = entry.(string); fields != nil {
		name, _ = fields["name"].(string)
		versions, _ = fields["version"].(string)
	}
	if !collectionName.MatchString(name) || fields["type"] != nil && fields["type"] != "galaxy" {
		return "", ""
	}
	return name, versions
}

// gather adds a collection and those that it depends on to found, and reports whether the machine has them all.
func (m machine) gather(name, versions string, anyVersion bool, found map[string]collection) bool {
	if _, seen := found[name]; seen || name == "operator_sdk.util" {
		return true
	}
	c, ok := m.find(name)
	if !ok || name == "" || !anyVersion && !allows(versions, c.Version) {
		return false
	}
	found[name] = c
	for dependency, versions := range c.Dependencies {
		if !m.gather(dependency, versions, anyVersion, found) {
			return false
		}
	}
	return true
}

func allows(versions, version string) bool {
	if cmp.Or(versions, "*") == "*" {
		return true
	}
	within, rangeErr := semver.ParseRange(strings.ReplaceAll(versions, ",", " "))
	parsed, err := semver.Parse(version)
	return rangeErr == nil && err == nil && within(parsed)
}

// credentials matches the user and password of a URL, and an entry's token.
var credentials = regexp.MustCompile(`(://)[^/\s"]*@|("token":")[^"]*`)

// install has ansible-galaxy lay requirements out as in the image's home. What comes from afar is fetched once.
func install(ctx context.Context, p *project.Project, h home.Home, r requirements) (dir string, err error) {
	text, _ := json.Marshal(r) // It came from JSON.
	key := text
	isOnDisk := func(entry any) bool {
		fields, _ := entry.(map[string]any)
		return slices.ContainsFunc([]any{entry, fields["name"], fields["source"], fields["src"]}, func(value any) bool {
			place, _ := value.(string)
			return place != "" && exists(SearchPath{Dir: p.Dir}.absolute(strings.TrimPrefix(place, "file://")))
		})
	}
	onDisk := slices.ContainsFunc(slices.Concat(r.Collections, r.Roles), isOnDisk)
	if onDisk {
		key = []byte(p.Dir)
	}
	cache := filepath.Join(h.Cache, "galaxy")
	if dir = filepath.Join(cache, fmt.Sprintf("%x", sha256.Sum256(key))); !onDisk && exists(dir) {
		return dir, nil
	}
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return "", err
	}
	work, err := os.MkdirTemp(cache, "new-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)
	file, tree := filepath.Join(work, requirementsFile), filepath.Join(work, "home")
	if err := errors.Join(os.WriteFile(file, text, 0o600), os.Mkdir(tree, 0o700)); err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, "ansible-galaxy", "install", "-r", file)
	cmd.Dir, cmd.Env = p.Dir, append(os.Environ(), "ANSIBLE_COLLECTIONS_SCAN_SYS_PATH=false",
		"ANSIBLE_COLLECTIONS_PATH="+filepath.Join(tree, ".ansible", "collections"), "ANSIBLE_ROLES_PATH="+filepath.Join(tree, "roles"))
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s: this machine's Ansible lacks %s, and ansible-galaxy could not install it: %w\n%s",
			requirementsFile, credentials.ReplaceAll(text, []byte("$1$2")), err, credentials.ReplaceAll(out, []byte("$1$2")))
	}
	return dir, errors.Join(os.RemoveAll(dir), os.Rename(tree, dir))
}

// unneeded matches what a collection holds for people, or from its installation, such as the server's URL and password.
var unneeded = regexp.MustCompile(`(^|/)(__pycache__|\.galaxy_install_info|ansible_collections/[^/]+\.info|ansible_collections/\w+/\w+/(tests|docs|changelogs))$`)

// filesOf returns the files under dir, as they are to lie under at.
func filesOf(dir, at string) (files []image.File, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		file := image.File{Path: path.Join(at, name), Source: filepath.Join(dir, name)}
		switch {
		case err != nil:
			return err
		case unneeded.MatchString(file.Path) && entry.IsDir():
			return fs.SkipDir
		case unneeded.MatchString(file.Path) || entry.IsDir():
			return nil
		}
		info, err := os.Stat(file.Source)
		if err != nil || info.IsDir() {
			file.Link, err = os.Readlink(file.Source)
			file.Source = ""
		} else if info.Mode()&0o111 != 0 {
			file.Mode = 0o755
		}
		files = append(files, file)
		return err
	})
	return files, err
}
