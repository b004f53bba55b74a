package project

import (
	"strings"

	"github.com/gobuffalo/flect"
)

// Resource is one version of a kind that the project defines, reconciles or has webhooks for.
type Resource struct {
	// API is set if the project defines the kind.
	API        *API `yaml:"api,omitempty"`
	Controller bool `yaml:"controller,omitempty"`
	// Core marks a kind that is built into Kubernetes.
	Core   bool   `yaml:"core,omitempty"`
	Domain string `yaml:"domain,omitempty"`
	// External marks a kind that another Go module defines.
	External bool   `yaml:"external,omitempty"`
	Group    string `yaml:"group,omitempty"`
	Kind     string `yaml:"kind"`
	// Path is the import path of the kind's Go package.
	Path string `yaml:"path,omitempty"`
	// Plural is set only where it is irregular; see ResourceName.
	Plural   string    `yaml:"plural,omitempty"`
	Version  string    `yaml:"version"`
	Webhooks *Webhooks `yaml:"webhooks,omitempty"`
	// Other keeps the keys of other tools.
	Other map[string]any `yaml:",inline"`
}

// API describes a kind's CustomResourceDefinition.
type API struct {
	CRDVersion string `yaml:"crdVersion,omitempty"`
	Namespaced bool   `yaml:"namespaced,omitempty"`
}

// Webhooks lists a kind's webhooks.
type Webhooks struct {
	Conversion bool `yaml:"conversion,omitempty"`
	Defaulting bool `yaml:"defaulting,omitempty"`
	// Spoke lists the versions that are converted through this one.
	Spoke          []string `yaml:"spoke,omitempty"`
	Validation     bool     `yaml:"validation,omitempty"`
	WebhookVersion string   `yaml:"webhookVersion,omitempty"`
	// Other keeps the keys of other tools.
	Other map[string]any `yaml:",inline"`
}

// APIGroup is the group as the API server knows it, such as "cache.example.com".
func (r Resource) APIGroup() string {
	if r.Group == "core" && r.Domain == "" {
		return ""
	}
	return strings.Trim(r.Group+"."+r.Domain, ".")
}

// ResourceName is the kind's lower-case plural, as in URLs and RBAC rules.
func (r Resource) ResourceName() string {
	if r.Plural != "" {
		return r.Plural
	}
	return flect.Pluralize(strings.ToLower(r.Kind))
}
