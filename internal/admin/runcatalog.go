package admin

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/registry"
	"operon.dev/operon/internal/catalog/servable"
	"operon.dev/operon/internal/catalog/source"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/resolve"
)

const (
	// editionLabel is on a bundle's CatalogSource and on the objects behind it. Their names follow their content,
	// so that a manager sees at once that the catalog has changed.
	editionLabel = "operon.dev/catalog-edition"
	// maxConfigMap leaves room below the API server's limit of 1 MiB.
	maxConfigMap = 1000 << 10
	// nobody is the user of a catalog pod whose image names none.
	nobody = 65532
)

// ServerOptions shape the pod that serves a bundle's catalog to OLM.
type ServerOptions struct {
	ServiceAccount string
	PullPolicy     corev1.PullPolicy
}

// runCatalog is a catalog of one bundle, in a ConfigMap. Operon's manager reads that; OLM needs a server before it.
type runCatalog struct {
	client   *Client
	request  RunRequest
	release  *release
	channel  string
	declared catalog.Entry
	// sources are the bundle's catalog and, if there is one, the index.
	sources []*content.Source
	// behind are the objects that the first of them points to.
	behind []manifest.Object
	// current tells whether the cluster has this very catalog.
	current bool
}

func (r *runCatalog) key() types.NamespacedName { return r.sources[0].Key() }

func (c *Client) ownCatalog(ctx context.Context, namespace string, rel *release, replaces string, request RunRequest) (*runCatalog, error) {
	only, declared, err := rel.listed(replaces)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	if err := only.Write(&text, catalog.JSON); err != nil {
		return nil, err
	}
	if text.Len() > maxConfigMap {
		return nil, fmt.Errorf("the description and icon of %s take %d bytes, more than a ConfigMap holds; shorten them", rel.Name(), text.Len())
	}
	r := &runCatalog{client: c, request: request, release: rel, declared: declared, channel: only.Packages[0].DefaultChannel}
	edition := "catalog-" + install.ShortHash(text.String())
	behind := MadeFor(rel.Package, namespace, edition)
	behind.Labels[editionLabel] = edition
	r.behind = []manifest.Object{install.Built(corev1.SchemeGroupVersion.WithKind("ConfigMap"), &corev1.ConfigMap{ObjectMeta: behind, Data: map[string]string{content.ConfigMapKey: text.String()}})}
	spec := v1alpha1.CatalogSourceSpec{SourceType: v1alpha1.SourceTypeConfigmap, ConfigMap: edition}
	if c.Flavor == OLM {
		r.behind = append(r.behind, r.server(behind)...)
		spec = v1alpha1.CatalogSourceSpec{SourceType: v1alpha1.SourceTypeGrpc, Address: fmt.Sprintf("%s.%s.svc:%d", edition, namespace, registry.Port)}
	}
	existing, err := r.add(ctx, namespace, "catalog", spec, only)
	if err != nil {
		return nil, err
	}
	r.sources[0].Object.Labels[editionLabel] = edition
	r.current = existing != nil && existing.Labels[editionLabel] == edition
	return r, r.addIndex(ctx, namespace)
}

// add plans a CatalogSource, and returns the one that it replaces, if any.
func (r *runCatalog) add(ctx context.Context, namespace, suffix string, spec v1alpha1.CatalogSourceSpec, c *catalog.Catalog) (*v1alpha1.CatalogSource, error) {
	pkg := r.release.Package
	object := &v1alpha1.CatalogSource{ObjectMeta: MadeFor(pkg, namespace, objectName(pkg)+"-"+suffix), Spec: spec}
	existing, err := content.GetCatalogSource(ctx, r.client.Cluster, client.ObjectKeyFromObject(object))
	if kube.IgnoreAbsent(err) != nil {
		return nil, err
	}
	if object.Spec.DisplayName = pkg + " (operon run bundle)"; r.request.PullSecret != "" {
		object.Spec.Secrets = []string{r.request.PullSecret}
	} else if existing != nil {
		object.Spec.Secrets = existing.Spec.Secrets
	}
	r.sources = append(r.sources, &content.Source{Object: object, Content: &content.Content{Index: resolve.NewIndex(c)}})
	return existing, claim(existing, pkg)
}

// addIndex offers the packages of the index image as dependencies, unless it is a bare opm.
func (r *runCatalog) addIndex(ctx context.Context, namespace string) error {
	ref := r.request.IndexImage
	if ref == "" || ref == servable.OpmImage {
		return nil
	}
	img, err := r.client.images.Pull(ctx, ref)
	if err != nil {
		return err
	}
	config, err := img.ConfigFile()
	if err != nil || cmp.Or(config.Config.Labels[catalog.ConfigsLabel], config.Config.Labels[catalog.DatabaseLabel]) == "" {
		return err
	}
	index, err := source.FromImage(ctx, img)
	if err == nil {
		_, err = r.add(ctx, namespace, "index", v1alpha1.CatalogSourceSpec{SourceType: v1alpha1.SourceTypeGrpc, Image: ref}, index)
	}
	return err
}

// server returns the Deployment and Service that serve the ConfigMap. They pass the restricted pod security level.
func (r *runCatalog) server(meta metav1.ObjectMeta) []manifest.Object {
	selector := map[string]string{editionLabel: meta.Name}
	pod := corev1.PodSpec{
		ServiceAccountName: r.request.Server.ServiceAccount, AutomountServiceAccountToken: new(false),
		TerminationGracePeriodSeconds: new(int64(1)),
		NodeSelector:                  map[string]string{corev1.LabelOSStable: "linux"},
		SecurityContext:               &corev1.PodSecurityContext{SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}},
		Volumes: []corev1.Volume{
			{Name: "catalog", ConfigMap: &corev1.ConfigMapVolumeSource{Name: meta.Name}},
			{Name: "tmp", EmptyDir: &corev1.EmptyDirVolumeSource{}},
		},
		Containers: []corev1.Container{{
			Name: "registry-server", Image: cmp.Or(r.request.IndexImage, servable.OpmImage), ImagePullPolicy: r.request.Server.PullPolicy,
			Command: []string{"/bin/opm", "serve", "/bundle-catalog"},
			// Without the subpath, the volume's links would show the file three times.
			VolumeMounts:   []corev1.VolumeMount{{Name: "catalog", MountPath: "/bundle-catalog/" + content.ConfigMapKey, SubPath: content.ConfigMapKey}, {Name: "tmp", MountPath: "/tmp"}},
			ReadinessProbe: &corev1.Probe{GRPC: &corev1.GRPCAction{Port: registry.Port}, PeriodSeconds: 1},
			SecurityContext: &corev1.SecurityContext{
				RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
		}},
	}
	// OpenShift assigns users itself, and refuses a pod that names another.
	if _, err := r.client.Cluster.RESTMapper().RESTMapping(openShiftConstraints); err != nil {
		pod.SecurityContext.RunAsUser = new(int64(nobody))
	}
	if secret := r.request.PullSecret; secret != "" {
		pod.ImagePullSecrets = []corev1.LocalObjectReference{{Name: secret}}
	}
	return []manifest.Object{
		install.Built(install.DeploymentKind, &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: selector},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: selector}, Spec: pod},
		}}),
		install.Built(corev1.SchemeGroupVersion.WithKind("Service"), &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{
			ClusterIP: corev1.ClusterIPNone, Selector: selector, Ports: []corev1.ServicePort{{Name: "grpc", Protocol: corev1.ProtocolTCP, Port: registry.Port}},
		}}),
	}
}

var openShiftConstraints = schema.GroupKind{Group: "security.openshift.io", Kind: "SecurityContextConstraints"}

// join makes the catalog part of a plan.
func (r *runCatalog) join(p *Plan, s *scene) {
	s.bundles = map[string]*bundle.Bundle{r.release.Name(): r.release.Bundle}
	p.groundwork = slices.Clone(r.behind)
	for _, source := range r.sources {
		p.groundwork = append(p.groundwork, install.Built(v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.CatalogSourceKind), source.Object))
	}
	p.setUp = func(ctx context.Context) error { return r.setUp(ctx, p.groundwork) }
	if hosts := r.insecureHosts(); len(hosts) > 0 {
		p.notef("the lifecycle manager is allowed plain HTTP and any certificate for %s", strings.Join(hosts, " and "))
	}
}

// insecureHosts are those that Operon's manager must be told of. Under OLM the nodes decide that.
func (r *runCatalog) insecureHosts() (hosts []string) {
	if r.client.Flavor != Operon {
		return nil
	}
	hosts = InsecureHosts(r.request.Images, r.release.image)
	// An index image that holds no catalog is not among them, and the manager never pulls it.
	for _, index := range r.sources[1:] {
		hosts = append(hosts, InsecureHosts(r.request.Images, index.Object.Spec.Image)...)
	}
	return slices.Compact(hosts)
}

// setUp applies a plan's groundwork, which ends with the CatalogSources, and waits until they can be installed from.
func (r *runCatalog) setUp(ctx context.Context, groundwork []manifest.Object) error {
	cluster := r.client.Cluster
	if r.release.push != nil {
		if err := r.release.push(ctx); err != nil {
			return err
		}
	}
	if hosts := r.insecureHosts(); len(hosts) > 0 {
		manager, err := FindManager(ctx, cluster)
		if err == nil {
			_, err = manager.AllowInsecure(ctx, cluster, hosts, false)
		}
		if err != nil {
			return err
		}
	}
	split := len(groundwork) - len(r.sources)
	if _, err := cluster.ApplyAll(ctx, groundwork[:split], false); err != nil {
		return err
	}
	edition := client.ObjectKeyFromObject(r.behind[0])
	// While one catalog does not answer, OLM resolves nothing in the namespace.
	if r.client.Flavor == OLM {
		if err := cluster.AwaitRollout(ctx, edition); err != nil {
			return fmt.Errorf("serve the bundle to OLM: %w\nName an image that has /bin/opm with --index-image", err)
		}
	}
	if _, err := cluster.ApplyAll(ctx, groundwork[split:], false); err != nil {
		return err
	}
	for _, source := range r.sources {
		if err := AwaitCatalog(ctx, cluster, source.Key()); err != nil {
			return err
		}
	}
	earlier, err := editions(ctx, cluster, edition.Namespace, r.release.Package)
	if err == nil {
		_, err = cluster.DeleteAll(ctx, slices.DeleteFunc(earlier, func(o client.Object) bool { return o.GetName() == edition.Name }), false)
	}
	return err
}

// editions returns the objects that stand, or stood, behind a package's catalog of one bundle.
func editions(ctx context.Context, cluster *kube.Cluster, namespace, pkg string) (objects []client.Object, err error) {
	for _, kind := range []schema.GroupVersionKind{install.DeploymentKind, corev1.SchemeGroupVersion.WithKind("Service"), corev1.SchemeGroupVersion.WithKind("ConfigMap")} {
		list := kube.ListOf(kind)
		if err := cluster.List(ctx, list, client.InNamespace(namespace), client.MatchingLabels(MadeFor(pkg, namespace, "").Labels), client.HasLabels{editionLabel}); err != nil {
			return nil, err
		}
		for i := range list.Items {
			objects = append(objects, &list.Items[i])
		}
	}
	return objects, nil
}
