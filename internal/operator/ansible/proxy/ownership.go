package proxy

import (
	"bytes"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/yaml"
	endpoints "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes/scheme"
)

// maxBody is well above what the API server takes.
const maxBody = 16 << 20

var paths = endpoints.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

// ownership is the transport of one run.
type ownership struct {
	*Run
	next http.RoundTripper
	// prefix is the path under which the API server answers.
	prefix string
}

func (o *ownership) RoundTrip(request *http.Request) (*http.Response, error) {
	info, err := paths.NewRequestInfo(&http.Request{Method: request.Method, URL: &url.URL{Path: strings.TrimPrefix(request.URL.Path, o.prefix), RawQuery: request.URL.RawQuery}})
	if err != nil || !concernsObject(info) {
		return o.next.RoundTrip(request)
	}
	if info.APIGroup == "" && info.Resource == "namespaces" {
		info.Namespace = ""
	}
	request = request.Clone(request.Context())
	// The answer must be readable here. Every client takes JSON.
	request.Header.Del("Accept-Encoding")
	if accept := request.Header.Get("Accept"); strings.Contains(accept, "protobuf") && !strings.Contains(accept, ";as=") {
		request.Header.Set("Accept", runtime.ContentTypeJSON)
	}
	if o.Owner != nil && mayCreate(request, info) {
		if err := o.mark(request, info); err != nil {
			return nil, err
		}
	}
	response, err := o.next.RoundTrip(request)
	if err != nil || response.StatusCode >= http.StatusMultipleChoices || request.URL.Query().Has("dryRun") {
		return response, err
	}
	body, err := io.ReadAll(response.Body)
	response.Body.Close()
	if err != nil {
		return nil, err
	}
	if watchIsNew := o.note(request, info, body); watchIsNew && info.Verb == "get" {
		// The object may have changed before the watch began.
		return o.RoundTrip(request)
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

func concernsObject(info *endpoints.RequestInfo) bool {
	return info.IsResourceRequest && info.Verb != "list" && info.Verb != "watch" && info.Verb != "proxy" &&
		(info.Subresource == "" || info.Subresource == "status" || info.Subresource == "scale")
}

func mayCreate(request *http.Request, info *endpoints.RequestInfo) bool {
	return info.Subresource == "" &&
		(info.Verb == "create" || info.Verb == "update" || info.Verb == "patch" && mediaType(request) == string(types.ApplyYAMLPatchType))
}

func mediaType(request *http.Request) string {
	name, _, _ := mime.ParseMediaType(request.Header.Get("Content-Type"))
	return name
}

// mark puts the owner's mark into the request's object if the request creates it, or would take the mark off it.
func (o *ownership) mark(request *http.Request, info *endpoints.RequestInfo) error {
	object, err := readObject(request)
	// An object with no name is a question, such as an access review, and is not stored.
	if err != nil || object == nil || info.Name == "" && object.GetName() == "" && object.GetGenerateName() == "" {
		return err
	}
	if info.Verb != "create" {
		existing, err := o.lookUp(request)
		switch {
		case err != nil:
			return err
		case existing == nil && object.GetResourceVersion() == "":
			// A request that creates ignores this. Should another create the object first, it makes the request conflict.
			object.SetResourceVersion("1")
		case existing != nil && !o.Owner.Owns(existing):
			return nil
		case existing != nil && object.GetUID() == "":
			object.SetUID(existing.UID)
		}
	}
	if object.GetNamespace() == "" || info.Namespace == "" {
		object.SetNamespace(info.Namespace)
	}
	o.Owner.Mark(object)
	o.Watch(request.Context(), resourceOf(info), object.GetNamespace())
	body, err := json.Marshal(object.Object)
	if info.Verb != "patch" {
		request.Header.Set("Content-Type", runtime.ContentTypeJSON)
	}
	setBody(request, body)
	return err
}

// readObject returns nil for a body that is no object, which the API server will explain. It leaves the body in place.
func readObject(request *http.Request) (*unstructured.Unstructured, error) {
	if request.Body == nil {
		return nil, nil
	}
	body, err := io.ReadAll(io.LimitReader(request.Body, maxBody+1))
	if err != nil {
		return nil, err
	}
	if len(body) > maxBody {
		return nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("the limit is %d bytes", maxBody))
	}
	setBody(request, body)
	var object unstructured.Unstructured
	switch mediaType(request) {
	case runtime.ContentTypeProtobuf:
		typed, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
		if err == nil {
			object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
		}
		return &object, err
	case runtime.ContentTypeCBOR:
		// Clients fall back on JSON.
		return nil, apierrors.NewGenericServerResponse(http.StatusUnsupportedMediaType, request.Method, schema.GroupResource{}, "", "", 0, false)
	}
	if body, err = yaml.ToJSON(body); err != nil || json.Unmarshal(body, &object.Object) != nil || object.Object == nil {
		return nil, nil
	}
	return &object, nil
}

func setBody(request *http.Request, body []byte) {
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	request.Body, _ = request.GetBody()
	request.ContentLength, request.TransferEncoding = int64(len(body)), nil
}

// lookUp returns the object that a request is for, or nil.
func (o *ownership) lookUp(request *http.Request) (*metav1.PartialObjectMetadata, error) {
	get := request.Clone(request.Context())
	get.Method, get.URL.RawQuery, get.Body, get.GetBody, get.ContentLength = http.MethodGet, "", nil, nil, 0
	get.Header.Set("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json")
	response, err := o.next.RoundTrip(get)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode == http.StatusNotFound {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		status := metav1.Status{Code: int32(response.StatusCode), Message: response.Status}
		_ = json.Unmarshal(body, &status)
		status.Message += " (the operator reads an object before it is applied or replaced, to see whose it is)"
		return nil, &apierrors.StatusError{ErrStatus: status}
	}
	var existing metav1.PartialObjectMetadata
	return &existing, json.Unmarshal(body, &existing)
}

// note tells of the objects in an answer, and reports whether a watch has been started for one.
func (o *ownership) note(request *http.Request, info *endpoints.RequestInfo, body []byte) (watchIsNew bool) {
	var answer struct {
		metav1.PartialObjectMetadata
		Items []metav1.PartialObjectMetadata `json:"items"`
	}
	// A custom resource may have items of another shape, which leave its metadata readable.
	_ = json.Unmarshal(body, &answer)
	resource, object := resourceOf(info), &answer.PartialObjectMetadata
	switch info.Verb {
	case "deletecollection":
		for i := range answer.Items {
			o.Saw(Deleted, resource, &answer.Items[i])
		}
		return false
	case "delete":
		o.Saw(Deleted, resource, &metav1.ObjectMeta{Namespace: info.Namespace, Name: info.Name})
		return false
	case "get":
		o.Saw(Read, resource, object)
	default:
		o.Saw(Wrote, resource, object)
	}
	// This is how watches come back after a restart.
	return o.Owner != nil && o.Owner.Owns(object) && o.Watch(request.Context(), resource, object.Namespace)
}

func resourceOf(info *endpoints.RequestInfo) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: info.APIGroup, Version: info.APIVersion, Resource: info.Resource}
}
