package scaffold

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/mod/modfile"
	"golang.org/x/mod/semver"
	appsv1 "k8s.io/api/apps/v1"

	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/config"
)

// WebhookOptions describes webhooks to add to a kind.
type WebhookOptions struct {
	KindOptions
	Defaulting, Validation bool
	// Conversion makes the kind's version the hub, through which the Spokes are converted. They default to all other versions.
	Conversion bool
	Spokes     []string
	// Legacy puts the code beside the types, as go/v3 projects always have it.
	Legacy bool
}

// The releases of controller-runtime that changed how a webhook is written.
const (
	runtimeWithCustomWebhooks  = "v0.11.0"
	runtimeWithWarnings        = "v0.15.0"
	runtimeWithGenericWebhooks = "v0.23.0"
)

// CreateWebhook adds webhooks to a kind, and the Service and certificate mount that they need.
func CreateWebhook(ctx context.Context, p *project.Project, o WebhookOptions) (Result, error) {
	d, err := start(p, o.KindOptions)
	switch {
	case err != nil:
		return Result{}, err
	case !o.Defaulting && !o.Validation && !o.Conversion:
		return Result{}, errors.New("choose at least one of --defaulting, --programmatic-validation and --conversion")
	case len(o.Spokes) > 0 && !o.Conversion:
		return Result{}, errors.New("--spoke goes with --conversion")
	}
	r := d.known(o.KindOptions)
	if r == nil {
		if r, err = d.adoptKind(ctx, o.KindOptions, true); err != nil {
			return Result{}, err
		}
	}
	if r.Webhooks == nil {
		r.Webhooks = &project.Webhooks{WebhookVersion: "v1"}
	}
	have := r.Webhooks
	if !o.Force && (o.Defaulting && have.Defaulting || o.Validation && have.Validation || o.Conversion && have.Conversion) {
		return Result{}, fmt.Errorf("%s lists that webhook for %s %s already: add --force to bring back missing files", project.FileName, r.Kind, r.Version)
	}
	if o.Conversion {
		d.addConversion(r, o.Spokes)
	}
	d.addWebhookCode(*r, o)
	have.Defaulting, have.Validation = have.Defaulting || o.Defaulting, have.Validation || o.Validation
	d.registerScheme(*r)
	d.addWebhookConfig(o.Defaulting || o.Validation)
	return d.commit()
}

func (d *draft) addWebhookCode(r project.Resource, o WebhookOptions) {
	runtime := d.runtimeVersion()
	if semver.Compare(runtime, runtimeWithCustomWebhooks) < 0 {
		d.fail(fmt.Errorf("go.mod: webhooks are scaffolded for sigs.k8s.io/controller-runtime %s or later; upgrade it first", runtimeWithCustomWebhooks))
	}
	k := kind{Resource: r}
	dir, alias, qualifier := path.Join(d.groupDir("internal/webhook", r), r.Version), "webhook"+r.Version, k.Alias()+"."
	switch {
	case r.API != nil && (o.Legacy || d.legacyLayout()):
		dir, alias, qualifier = d.apiDir(r), k.Alias(), ""
	case d.MultiGroup:
		alias = "webhook" + k.Alias()
	}
	k.Package = d.packageName(dir)
	data := struct {
		kind
		Defaulting, Validation, Generic, Warnings                 bool
		Qualifier, Setup, WebhookPath, WebhookName, FailurePolicy string
	}{
		kind: k, Qualifier: qualifier, Setup: "Setup" + r.Kind + "WebhookWithManager",
		Defaulting: o.Defaulting, Validation: o.Validation, FailurePolicy: "fail",
		Generic:  semver.Compare(runtime, runtimeWithGenericWebhooks) >= 0,
		Warnings: semver.Compare(runtime, runtimeWithWarnings) >= 0,
		// controller-runtime serves at this path.
		WebhookPath: strings.ReplaceAll(r.APIGroup(), ".", "-") + "-" + r.Version + "-" + strings.ToLower(r.Kind),
		WebhookName: strings.ToLower(r.Kind) + "-" + r.Version + "." + cmp.Or(r.APIGroup(), "core") + ".kb.io",
	}
	file := k.file(dir, "webhook")
	if d.exists(file) {
		// The file is the user's by now, so a further webhook gets one of its own.
		served := func(verb string) bool {
			found, _ := d.search(dir, "path=/"+verb+"-"+data.WebhookPath+",")
			return found != ""
		}
		data.Defaulting, data.Validation = o.Defaulting && !served("mutate"), o.Validation && !served("validate")
		topic := "Defaulting"
		if data.Validation {
			topic = "Validation"
		} else if !data.Defaulting {
			return
		}
		file, data.Setup = k.file(dir, strings.ToLower(topic)+"_webhook"), "Setup"+r.Kind+topic+"WebhookWithManager"
	}
	if r.Core {
		// A webhook for Pods that fails closed would keep its own pod, and every other, from being created.
		data.FailurePolicy = "ignore"
		d.noticef("%s has failurePolicy=ignore, so that the cluster still takes a %s while the operator is down; before you set it to fail, exempt kube-system and the operator's namespace", file, r.Kind)
	}
	d.create(file, "webhook/webhook.go", data)

	d.editGo(d.MainFile(), func(f *goFile) {
		unlessOff := func(code string) string {
			return fmt.Sprintf("if %s.Getenv(\"ENABLE_WEBHOOKS\") != \"false\" {\n%s\n}", f.use("os", "os"), code)
		}
		call := f.use(alias, path.Join(d.Repo, dir)) + "." + data.Setup + "(mgr)"
		code := f.orExit(call, "Cannot set up the "+r.Kind+" webhooks")
		if d.Native() && !bytes.Contains(f.text, []byte("StartedChecker")) {
			code += "\n" + f.orExit(`mgr.AddReadyzCheck("webhooks", mgr.GetWebhookServer().StartedChecker())`, "Cannot add the ready check")
		}
		f.add("builder", call, unlessOff(code))
	})
}

func (d *draft) runtimeVersion() string {
	module, err := modfile.ParseLax("go.mod", d.read("go.mod"), nil)
	if d.fail(err); err == nil {
		for _, required := range module.Require {
			if required.Mod.Path == "sigs.k8s.io/controller-runtime" {
				return required.Mod.Version
			}
		}
	}
	return ""
}

func (d *draft) addConversion(hub *project.Resource, spokes []string) {
	var others []string
	for _, version := range d.versions(*hub) {
		if version.Version == hub.Version {
			continue
		}
		if others = append(others, version.Version); converts(version) {
			d.fail(fmt.Errorf("%s is converted through %s already, and a kind has one hub", hub.Kind, version.Version))
		}
	}
	if hub.API == nil || len(others) == 0 {
		d.fail(fmt.Errorf("conversion is for a kind of this project with several versions: first add one with `operon create api --kind %s --version ...`", hub.Kind))
		return
	}
	// controller-runtime refuses to start with a version that it cannot convert.
	if len(spokes) > 0 && !slices.Equal(slices.Sorted(slices.Values(spokes)), slices.Sorted(slices.Values(others))) {
		d.fail(fmt.Errorf("every other version of %s must be converted: give --spoke %s, or leave it out", hub.Kind, strings.Join(others, ",")))
	}
	hub.Webhooks.Conversion = true
	k := kind{Resource: *hub}
	d.create(k.file(d.apiDir(*hub), "conversion"), "webhook/hub.go", k)
	d.addSpokes(hub, others)

	crdDir, _ := d.generatedDir("crd")
	patch := "patches/webhook_in_" + hub.ResourceName() + ".yaml"
	if existing := d.read(path.Join(crdDir, patch)); existing != nil && !bytes.Contains(existing, []byte(hub.ResourceName()+"."+hub.APIGroup())) {
		patch = "patches/webhook_in_" + hub.Group + "_" + hub.ResourceName() + ".yaml"
	}
	d.ensure(path.Join(crdDir, patch), "webhook/crd_patch.yaml", k)
	d.list(crdDir, "patches", "path: "+patch)
	d.ensure(path.Join(crdDir, "kustomizeconfig.yaml"), "webhook/crd_kustomizeconfig.yaml", nil)
	d.list(crdDir, "configurations", "kustomizeconfig.yaml")
	d.supportAllNamespacesOnly()
	if d.Has("config/certmanager") {
		d.noticef("if you deploy with cert-manager, have it inject its CA into the CRD %s.%s", hub.ResourceName(), hub.APIGroup())
	}
}

func (d *draft) addSpokes(hub *project.Resource, spokes []string) {
	for _, spoke := range d.versions(*hub) {
		if !slices.Contains(spokes, spoke.Version) {
			continue
		}
		k := kind{Resource: *hub}
		d.create(k.file(d.apiDir(spoke), "conversion"), "webhook/spoke.go", struct {
			kind
			Spoke string
		}{k, spoke.Version})
		if !slices.Contains(hub.Webhooks.Spoke, spoke.Version) {
			hub.Webhooks.Spoke = append(hub.Webhooks.Spoke, spoke.Version)
		}
	}
}

// supportAllNamespacesOnly turns the other install modes off, as a bundle with a conversion webhook is invalid with them.
func (d *draft) supportAllNamespacesOnly() {
	file := config.BaseFile(config.ManifestsDir, d.Name)
	var base struct {
		Spec struct {
			InstallModes []struct {
				Type      string
				Supported yaml.Node
			} `yaml:"installModes"`
		}
	}
	if err := yaml.Unmarshal(d.read(file), &base); err != nil {
		d.fail(fmt.Errorf("%s: %w", file, err))
	}
	lines := strings.SplitAfter(string(d.read(file)), "\n")
	for _, mode := range base.Spec.InstallModes {
		if mode.Type != "AllNamespaces" && mode.Supported.Value == "true" {
			lines[mode.Supported.Line-1] = strings.Replace(lines[mode.Supported.Line-1], "true", "false", 1)
			d.files[file] = []byte(strings.Join(lines, ""))
		}
	}
	if d.files[file] != nil {
		d.noticef("%s now supports only AllNamespaces, since one conversion webhook serves the whole cluster", file)
	}
}

func (d *draft) addWebhookConfig(admission bool) {
	deployment := d.deployment()
	if deployment == nil {
		d.noticef("config/manager/manager.yaml has no Deployment, so add the webhooks' Service and certificate mount yourself")
		return
	}
	webhookDir, _ := d.generatedDir("webhook")
	if !d.Native() && !d.Has(webhookDir) {
		d.noticef("`operon deploy` and the lifecycle manager make the webhooks' certificate; for `make deploy`, provide the Secret webhook-server-cert and the CA bundle")
	}
	d.ensure(path.Join(webhookDir, "service.yaml"), "webhook/service.yaml", deployment)
	d.list(webhookDir, "resources", "service.yaml")
	if admission {
		d.listGenerated("webhook", "manifests.yaml")
	}
	d.include(webhookDir)
	d.ensure(path.Join(config.DefaultDir, "manager_webhook_patch.yaml"), "webhook/manager_patch.yaml", deployment)
	d.list(config.DefaultDir, "patches", "path: manager_webhook_patch.yaml")
}

func (d *draft) deployment() *appsv1.Deployment {
	const file = "config/manager/manager.yaml"
	objects, err := manifest.Parse(file, d.read(file))
	d.fail(err)
	for _, object := range objects {
		if object.GetKind() == "Deployment" {
			deployment := &appsv1.Deployment{}
			d.fail(object.As(deployment))
			return deployment
		}
	}
	return nil
}
