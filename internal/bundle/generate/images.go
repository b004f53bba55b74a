package generate

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"operon.dev/operon/internal/image"
)

const relatedImagePrefix = "RELATED_IMAGE_"

// imageUse is an image under a name. The owner tells it from another image of the same name.
type imageUse struct{ name, ref, owner string }

// relateImages adds the images in RELATED_IMAGE_ variables to those that the base lists.
func (g *generator) relateImages() error {
	var uses []imageUse
	for _, d := range g.deployments {
		containers := d.containers()
		for _, container := range containers {
			owner := d.GetName()
			if len(containers) > 1 {
				owner += "-" + container.Name
			}
			for _, variable := range container.Env {
				suffix, related := strings.CutPrefix(variable.Name, relatedImagePrefix)
				switch {
				case !related:
				case variable.ValueFrom != nil:
					return d.Errorf("%s uses valueFrom, so its image cannot be listed for mirroring; give it a value", variable.Name)
				case variable.Value == "":
					g.warn(d.Object, "%s is empty, so it names no related image; give it a value or remove it", variable.Name)
				default:
					uses = append(uses, imageUse{strings.ToLower(strings.ReplaceAll(suffix, "_", "-")), variable.Value, owner})
				}
			}
		}
	}
	g.relate(uses)
	return nil
}

// relate lists each image once, under a name of its own. An image with several names is listed with none.
func (g *generator) relate(uses []imageUse) {
	related := &g.csv.Spec.RelatedImages
	for _, use := range uses {
		if slices.ContainsFunc(*related, func(r v1alpha1.RelatedImage) bool { return r.Image == use.ref }) {
			continue
		}
		name := use.name
		if slices.ContainsFunc(uses, func(u imageUse) bool { return u.name == use.name && u.ref != use.ref }) ||
			slices.ContainsFunc(*related, func(r v1alpha1.RelatedImage) bool { return r.Name == use.name }) {
			name = use.owner + "-" + name
		}
		if slices.ContainsFunc(uses, func(u imageUse) bool { return u.ref == use.ref && u.name != use.name }) {
			name = ""
		}
		*related = append(*related, v1alpha1.RelatedImage{Name: name, Image: use.ref})
	}
}

// word matches what could be an image reference, or a URL, in other text.
var word = regexp.MustCompile(`[\w][\w.:/@+-]*\w`)

// fullReference matches an image with both a registry and a tag or digest; less could be any text.
var fullReference = regexp.MustCompile(`^([a-z0-9-]+(\.[a-z0-9-]+)+|localhost)(:\d+)?(/[a-z0-9._-]+)+(:\w[\w.-]*|(:\w[\w.-]*)?@sha256:[0-9a-f]{64})$`)

// pinner replaces images by their digests, asking for each once.
type pinner struct {
	pin    func(string) (string, error)
	pinned map[string]string
	err    error
}

func (p *pinner) replace(ref *string) {
	if p.err != nil || *ref == "" || strings.Contains(*ref, "@") {
		return
	}
	if _, known := p.pinned[*ref]; !known {
		pinned, err := p.pin(*ref)
		if err != nil {
			p.err = fmt.Errorf("find the digest of %s, which must be pushed or built first: %w", *ref, err)
			return
		}
		p.pinned[*ref] = pinned
	}
	*ref = p.pinned[*ref]
}

// replaceKnown replaces, in other text, the images that have been pinned.
func (p *pinner) replaceKnown(text *string) {
	*text = word.ReplaceAllStringFunc(*text, func(ref string) string {
		if pinned, known := p.pinned[ref]; known && strings.ContainsAny(ref, ":/") {
			return pinned
		}
		return ref
	})
}

// pinImages replaces every image by its digest, and lists them all as related, which is what mirroring needs.
func (g *generator) pinImages() error {
	if g.Pin == nil {
		return nil
	}
	p := &pinner{pin: g.Pin, pinned: map[string]string{}}
	listed := g.csv.Spec.RelatedImages
	g.csv.Spec.RelatedImages = nil
	for _, related := range listed {
		p.replace(&related.Image)
		g.relate([]imageUse{{related.Name, related.Image, "related"}})
	}
	for _, d := range g.deployments {
		for _, container := range d.containers() {
			p.replace(&container.Image)
			g.relate([]imageUse{{container.Name, container.Image, d.GetName()}})
			for i, variable := range container.Env {
				if strings.HasPrefix(variable.Name, relatedImagePrefix) {
					p.replace(&container.Env[i].Value)
				}
			}
		}
	}
	g.pinAnnotations(p, g.csv.Annotations)
	for _, d := range g.deployments {
		g.pinAnnotations(p, d.pod.Annotations)
		for _, container := range d.containers() {
			for i := range container.Args {
				p.replaceKnown(&container.Args[i])
			}
			for i := range container.Env {
				p.replaceKnown(&container.Env[i].Value)
			}
		}
	}
	return p.err
}

func (g *generator) pinAnnotations(p *pinner, annotations map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		text := annotations[key]
		for _, ref := range word.FindAllString(text, -1) {
			if fullReference.MatchString(ref) || key == "containerImage" {
				p.replace(&ref)
				g.relate([]imageUse{{path.Base(image.Repository(ref)) + "-annotation", ref, "other"}})
			}
		}
		p.replaceKnown(&text)
		annotations[key] = text
	}
}
