package ansible

import (
	"encoding/json"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestSnakeCaseGivesTheNamesThatRolesKnow(t *testing.T) {
	for key, want := range map[string]string{
		"serviceAccount": "service_account", "sizeK8sBuckets": "size_k8s_buckets", "k8s_var": "k8s_var", "my-key": "my_key", "": "",
		"ThisShouldHaveUnderscores": "_this_should_have_underscores", "egressIP": "egress_ip", "egressIPs": "egress_ips",
		"egressIPEgress": "egress_ip_egress", "URLegressIPEgressHTTP": "url_egress_ip_egress_http", "IPsegress": "_ips_egress",
	} {
		if got := snakeCase(key); got != want {
			t.Errorf("%q gives %q, want %q", key, got, want)
		}
	}
}

func TestVariables(t *testing.T) {
	for _, c := range []struct {
		name, spec, want string
		convert          bool
	}{
		{"no spec", `null`, `{}`, true},
		{"both spellings", `{"podConfig":[{"nodeName":"a"}]}`, `{"podConfig":[{"nodeName":"a"}],"pod_config":[{"node_name":"a"}]}`, true},
		{"no conversion", `{"podConfig":{"nodeName":"a"},"my-key":1}`, `{"my-key":1,"podConfig":{"nodeName":"a"}}`, false},
		{"keys that are no identifiers", `{"labels":{"app.io/partOf":"a","my-key":"b","":"c"},"my-key":1}`, `{"labels":{"":"c","app.io/partOf":"a","my-key":"b"},"my-key":1,"my_key":1}`, true},
		{"a name that is taken", `{"env":{"logLevel":1,"log_level":2}}`, `{"env":{"logLevel":1,"log_level":2}}`, true},
		{"Ansible's own", `{"ansible_become":true,"ansibleHost":"a","ansible-user":"b"}`, `{"ansible-user":"b","ansibleHost":"a"}`, true},
	} {
		var resource unstructured.Unstructured
		if err := resource.UnmarshalJSON([]byte(`{"apiVersion":"my-org.io/v1","kind":"WebApp","spec":` + c.spec + `}`)); err != nil {
			t.Fatal(err)
		}
		vars, _ := variables(&resource, c.convert)
		for _, name := range []string{"ansible_operator_meta", "_my_org_io_webapp", "_my_org_io_webapp_spec"} {
			if vars[name] == nil {
				t.Errorf("%s: %s is missing", c.name, name)
			}
			delete(vars, name)
		}
		if got, _ := json.Marshal(vars); string(got) != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}
