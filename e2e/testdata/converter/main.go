// Converter is an operator that only converts its resources: spec.size of v1 is spec.replicas of v2.
package main

import (
	"encoding/json"
	"log"
	"net/http"
	"os"
	"slices"
	"strings"
)

func main() {
	const certificates = "/tmp/k8s-webhook-server/serving-certs/"
	go func() {
		log.Fatal(http.ListenAndServe(":8081", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	}()
	if !slices.Contains(os.Args, "--convert") {
		select {}
	}
	log.Fatal(http.ListenAndServeTLS(":9443", certificates+"tls.crt", certificates+"tls.key", http.HandlerFunc(convert)))
}

func convert(w http.ResponseWriter, r *http.Request) {
	var review struct {
		Request struct {
			UID, DesiredAPIVersion string
			Objects                []map[string]any
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	request := review.Request
	from, to := "size", "replicas"
	if strings.HasSuffix(request.DesiredAPIVersion, "/v1") {
		from, to = to, from
	}
	for _, object := range request.Objects {
		spec, _ := object["spec"].(map[string]any)
		object["apiVersion"], object["spec"] = request.DesiredAPIVersion, map[string]any{to: spec[from]}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]any{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview",
		"response": map[string]any{"uid": request.UID, "result": map[string]any{"status": "Success"}, "convertedObjects": request.Objects},
	})
}
