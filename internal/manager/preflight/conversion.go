package preflight

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/uuid"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
)

// LostInMigration tries out a migration that goes through the CRD's conversion webhook, and returns by resource the
// fields that it would lose. No dry run of the API server's shows that, so the webhook is asked, through its proxy.
func LostInMigration(ctx context.Context, reader client.Reader, config *rest.Config, current, next *install.CRD) (map[string][]string, error) {
	migration, err := install.PlanMigration(current, next)
	if migration == nil || err != nil || !install.ConvertsByWebhook(current) {
		return nil, nil // Judge has all that it needs.
	}
	lost, convert := map[string][]string{}, converter(ctx, config, current)
	for _, from := range migration.From {
		if !install.Serves(current, from) {
			continue // No one can read a resource in it.
		}
		if err := pages(ctx, reader, current, from, func(resources []*unstructured.Unstructured) error {
			if len(lost) >= misfitLimit || len(resources) == 0 {
				return nil
			}
			found, err := install.RoundTrip(current, resources, from, migration.To, convert)
			maps.Copy(lost, found)
			return err
		}); err != nil {
			return lost, err
		}
	}
	return lost, nil
}

func converter(ctx context.Context, config *rest.Config, crd *install.CRD) install.Converter {
	return func(resources []*unstructured.Unstructured, version string) ([]*unstructured.Unstructured, error) {
		request := &apiextensionsv1.ConversionRequest{UID: uuid.NewUUID(), DesiredAPIVersion: crd.Spec.Group + "/" + version}
		for _, resource := range resources {
			request.Objects = append(request.Objects, runtime.RawExtension{Object: resource})
		}
		response, err := askWebhook(ctx, config, crd.Spec.Conversion.Webhook, request)
		if err != nil {
			return nil, fmt.Errorf("ask the conversion webhook: %w", err)
		}
		converted := make([]*unstructured.Unstructured, len(response.ConvertedObjects))
		for i, raw := range response.ConvertedObjects {
			converted[i] = &unstructured.Unstructured{}
			if err := converted[i].UnmarshalJSON(raw.Raw); err != nil {
				return nil, fmt.Errorf("read the conversion webhook's answer: %w", err)
			}
		}
		return converted, nil
	}
}

func askWebhook(ctx context.Context, config *rest.Config, webhook *apiextensionsv1.WebhookConversion, request *apiextensionsv1.ConversionRequest) (*apiextensionsv1.ConversionResponse, error) {
	service := webhook.ClientConfig.Service
	if service == nil {
		return nil, errors.New("it is no Service of this cluster")
	}
	// The versions of the review have the same fields.
	review := apiextensionsv1.ConversionReview{Request: request}
	review.APIVersion, review.Kind = apiextensionsv1.GroupName+"/"+webhook.ConversionReviewVersions[0], "ConversionReview"
	body, err := json.Marshal(review)
	if err != nil {
		return nil, err
	}
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	name := utilnet.JoinSchemeNamePort("https", service.Name, strconv.Itoa(int(ptr.Deref(service.Port, 443))))
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	body, err = core.RESTClient().Post().Namespace(service.Namespace).Resource("services").Name(name).SubResource("proxy").Suffix(ptr.Deref(service.Path, "/")).
		SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", runtime.ContentTypeJSON).Body(body).DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(body, &review); err != nil {
		return nil, err
	}
	if review.Response == nil {
		return nil, errors.New("it gave no response")
	} else if result := review.Response.Result; result.Status != "Success" {
		return nil, errors.New(result.Message)
	}
	return review.Response, nil
}
