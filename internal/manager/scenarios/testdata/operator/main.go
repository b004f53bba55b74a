// Operator answers admission, conversion and API discovery for the kind Red, with the certificate that it is given.
package main

import (
	"encoding/json"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

type object = map[string]any

type review struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Request    *struct {
		UID, DesiredAPIVersion string
		Object                 struct{ Spec object }
		Objects                []object
	} `json:"request,omitempty"`
	Response object `json:"response"`
}

func answer(path string, respond func(review) object) {
	http.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		var asked review
		if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		response := respond(asked)
		response["uid"] = asked.Request.UID
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review{APIVersion: asked.APIVersion, Kind: asked.Kind, Response: response})
	})
}

func main() {
	answer("/vred", func(r review) object {
		return object{"allowed": r.Request.Object.Spec["size"] != "absurd", "status": object{"message": "that size is absurd"}}
	})
	answer("/mred", func(review) object {
		return object{"allowed": true, "patchType": "JSONPatch", "patch": []byte(`[{"op":"add","path":"/spec/seen","value":true}]`)}
	})
	// The field size of v1 is capacity in v2.
	answer("/cred", func(r review) object {
		from, to := "size", "capacity"
		if strings.HasSuffix(r.Request.DesiredAPIVersion, "/v1") {
			from, to = to, from
		}
		for _, resource := range r.Request.Objects {
			resource["apiVersion"] = r.Request.DesiredAPIVersion
			if spec, _ := resource["spec"].(object); spec[from] != nil {
				spec[to] = spec[from]
				delete(spec, from)
			}
		}
		return object{"convertedObjects": r.Request.Objects, "result": object{"status": "Success"}}
	})
	http.HandleFunc("/apis/{group}/{version}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(object{"kind": "APIResourceList", "groupVersion": r.PathValue("group") + "/" + r.PathValue("version"),
			"resources": []object{{"name": "things", "kind": "Thing", "verbs": []string{"get"}}}})
	})
	certs := filepath.Join(os.TempDir(), "k8s-webhook-server", "serving-certs")
	log.Fatal(http.ListenAndServeTLS(":9443", filepath.Join(certs, "tls.crt"), filepath.Join(certs, "tls.key"), nil))
}
