// Package config is how the manager reaches registries. The settings are the sum of all ConfigMaps in its namespace
// that carry Label, so that each tool or team can own one. They are read for every pull and need no restart.
package config

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/manifest"
)

const (
	// Label, with the value "true", marks a ConfigMap as configuration.
	Label = "operon.dev/manager-config"
	// Key holds a Config as YAML. Any key that ends in ".crt" holds certificate authorities.
	Key = "config.yaml"
)

// Config holds the settings for pulling catalogs and bundles.
type Config struct {
	// InsecureRegistries are the HOST[:PORT]s that may use plain HTTP or any certificate.
	InsecureRegistries []string       `json:"insecureRegistries,omitempty"`
	Mirrors            []image.Mirror `json:"mirrors,omitempty"`
	// PullSecrets name Secrets in the manager's namespace that serve every catalog.
	PullSecrets []string `json:"pullSecrets,omitempty"`
	// CloudCredentials name the clouds whose registries are reached with the manager's own identity.
	CloudCredentials []string `json:"cloudCredentials,omitempty"`
	// Proxy and NoProxy take the place of the environment's HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
	Proxy   string `json:"proxy,omitempty"`
	NoProxy string `json:"noProxy,omitempty"`
	// CertificateAuthorities are trusted beside the system's, in PEM.
	CertificateAuthorities string `json:"certificateAuthorities,omitempty"`
}

// Object returns the ConfigMap that adds c to the settings of the manager in namespace.
func (c Config) Object(namespace, name string) (manifest.Object, error) {
	text, err := yaml.Marshal(c)
	if err != nil {
		return manifest.Object{}, err
	}
	return manifest.From(&corev1.ConfigMap{
		APIVersion: "v1", Kind: "ConfigMap",
		Namespace: namespace, Name: name, Labels: map[string]string{Label: "true"},
		Data: map[string]string{Key: string(text)},
	})
}

// AllowInsecure returns the ConfigMap that lets the manager in namespace reach one registry over plain HTTP.
func AllowInsecure(namespace, registry string) (manifest.Object, error) {
	name := strings.NewReplacer(":", "-", "[", "", "]", "").Replace(strings.ToLower(registry))
	return Config{InsecureRegistries: []string{registry}}.Object(namespace, "operon-insecure-"+name)
}

// Load reads the settings of the manager in namespace.
func Load(ctx context.Context, reader client.Reader, namespace string) (Config, error) {
	var list corev1.ConfigMapList
	if err := reader.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabels{Label: "true"}); err != nil {
		return Config{}, fmt.Errorf("read the manager's configuration: %w", err)
	}
	var sum Config
	for _, configMap := range list.Items {
		for _, key := range slices.Sorted(maps.Keys(configMap.Data)) {
			if err := sum.add(key, configMap.Data[key]); err != nil {
				return Config{}, fmt.Errorf("the manager's configuration in ConfigMap %s/%s, key %s: %w", namespace, configMap.Name, key, err)
			}
		}
	}
	return sum, nil
}

func (c *Config) add(key, text string) error {
	if strings.HasSuffix(key, ".crt") {
		return c.merge(Config{CertificateAuthorities: text})
	} else if key != Key {
		return fmt.Errorf("name it %s, or NAME.crt for certificates", Key)
	}
	documents, err := manifest.Documents(key, []byte(text))
	if err != nil {
		return err
	}
	for _, document := range documents {
		var part Config
		if err := yaml.UnmarshalStrict(document.JSON, &part); err != nil {
			return err
		}
		if err := c.merge(part); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) merge(part Config) error {
	if part.CertificateAuthorities != "" {
		if !x509.NewCertPool().AppendCertsFromPEM([]byte(part.CertificateAuthorities)) {
			return errors.New("it holds no PEM certificate")
		}
		c.CertificateAuthorities += part.CertificateAuthorities + "\n"
	}
	if proxy, err := url.Parse(part.Proxy); part.Proxy != "" && (err != nil || proxy.Host == "") {
		return errors.New("proxy is not a URL such as http://proxy.example:3128")
	} else if part.Proxy != "" && c.Proxy != "" && part.Proxy != c.Proxy {
		return errors.New("another ConfigMap names a different proxy; keep one")
	}
	c.Proxy = cmp.Or(c.Proxy, part.Proxy)
	c.NoProxy = strings.Trim(c.NoProxy+","+part.NoProxy, ",")
	c.InsecureRegistries = append(c.InsecureRegistries, part.InsecureRegistries...)
	c.Mirrors = append(c.Mirrors, part.Mirrors...)
	c.PullSecrets = append(c.PullSecrets, part.PullSecrets...)
	c.CloudCredentials = append(c.CloudCredentials, part.CloudCredentials...)
	return nil
}
