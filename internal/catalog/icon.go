package catalog

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
)

// Icon is the picture of a package.
type Icon struct {
	Data      []byte `json:"base64data"`
	MediaType string `json:"mediatype"`
}

// ReadIcon returns the Icon in an image file.
func ReadIcon(file string) (Value, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return Value{}, err
	}
	mediaType := http.DetectContentType(data)
	if strings.HasPrefix(mediaType, "text/") && bytes.Contains(data, []byte("<svg")) {
		mediaType = "image/svg+xml"
	}
	if !strings.HasPrefix(mediaType, "image/") {
		return Value{}, fmt.Errorf("%s is not an image, but %s; use SVG, PNG, JPEG or GIF", file, mediaType)
	}
	return ValueOf(Icon{Data: data, MediaType: mediaType}), nil
}

// IconOf returns a CSV's first icon, or zero if it has none that decodes.
func IconOf(csv *v1alpha1.ClusterServiceVersion) Value {
	if len(csv.Spec.Icon) == 0 {
		return Value{}
	}
	icon := csv.Spec.Icon[0]
	data, err := base64.StdEncoding.DecodeString(strings.ReplaceAll(icon.Data, " ", ""))
	if err != nil || len(data) == 0 {
		return Value{}
	}
	return ValueOf(Icon{Data: data, MediaType: icon.MediaType})
}
