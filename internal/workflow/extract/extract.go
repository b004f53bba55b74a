// Package extract copies a bundle into a ConfigMap, in the form in which OLM reads unpacked bundles.
package extract

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/operator-framework/api/pkg/encoding"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/kube"
)

// Options names a ConfigMap that exists, and says how to fill it.
type Options struct {
	ConfigMap string
	Gzip      bool
	// Limit is the most bytes to store.
	Limit int
	// Image, if set, is recorded as where the bundle came from.
	Image string
}

var notInKeys = regexp.MustCompile(`[^-._a-zA-Z0-9]`)

// Run replaces the ConfigMap's data by the bundle's files.
func Run(ctx context.Context, cluster *kube.Cluster, b *bundle.Bundle, options Options) error {
	files, err := b.FilesAsRead()
	if err != nil {
		return err
	}
	var configMap corev1.ConfigMap
	if err := cluster.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: options.ConfigMap}, &configMap); err != nil {
		return fmt.Errorf("%w; create it in namespace %s first", err, cluster.Namespace)
	}
	configMap.Data, configMap.BinaryData = map[string]string{}, map[string][]byte{}
	size, nameOf := 0, map[string]string{}
	for name, data := range files {
		if dir := path.Dir(name); name == bundle.AnnotationsFile || dir != bundle.ManifestsDir && dir != bundle.MetadataDir {
			continue
		}
		key := notInKeys.ReplaceAllString(path.Base(name), "-")
		if other, taken := nameOf[key]; taken {
			return fmt.Errorf("%s and %s would both be stored as %s; rename one", min(name, other), max(name, other), key)
		}
		if nameOf[key] = name; !options.Gzip {
			configMap.Data[key] = string(data)
		} else if data, err = encoding.GzipBase64Encode(data); err != nil {
			return err
		} else {
			configMap.BinaryData[key] = data
		}
		size += len(data)
	}
	if size > options.Limit {
		return fmt.Errorf("the bundle takes %d bytes, and the limit is %d; give --gzip, or shorten its CRDs", size, options.Limit)
	}
	annotate(&configMap, b, options)
	return cluster.Update(ctx, &configMap)
}

func annotate(configMap *corev1.ConfigMap, b *bundle.Bundle, options Options) {
	const encodingKey = "olm.contentEncoding"
	if configMap.Annotations == nil {
		configMap.Annotations = map[string]string{}
	}
	for key, value := range b.Labels() {
		if strings.HasPrefix(key, "operators.operatorframework.io.bundle.") {
			configMap.Annotations[key] = value
		}
	}
	delete(configMap.Annotations, encodingKey)
	if options.Gzip {
		configMap.Annotations[encodingKey] = "gzip+base64"
	}
	if options.Image != "" {
		configMap.Annotations["olm.sourceImage"] = options.Image
	}
}
