package config

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"operon.dev/operon/internal/image"
)

func TestSettingsAddUp(t *testing.T) {
	var sum Config
	for _, text := range []string{
		"\ufeff# ours\r\ninsecureRegistries: [a:5000]\r\nproxy: http://proxy:3128\r\nnoProxy: .a\r\n",
		`{"insecureRegistries": ["b"], "noProxy": ".b", "mirrors": [{"source": "x", "mirrors": ["y"]}]}`,
		"pullSecrets: [one]\n---\npullSecrets: [two]\n",
		"",
	} {
		if err := sum.add(Key, text); err != nil {
			t.Fatal(err)
		}
	}
	want := Config{
		InsecureRegistries: []string{"a:5000", "b"}, Proxy: "http://proxy:3128", NoProxy: ".a,.b",
		Mirrors: []image.Mirror{{Source: "x", Mirrors: []string{"y"}}}, PullSecrets: []string{"one", "two"},
	}
	if diff := cmp.Diff(want, sum); diff != "" {
		t.Error(diff)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for _, c := range [][3]string{
		{Key, "insecureRegistry: [a]", `"insecureRegistry"`},
		{Key, "proxy: proxy:3128", "not a URL"},
		{Key, "proxy: http://other", "different proxy"},
		{"config.yml", "", "name it config.yaml"},
		{"ca.crt", "hello", "no PEM certificate"},
	} {
		sum := Config{Proxy: "http://proxy"}
		if err := sum.add(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q: %v", c, err)
		}
	}
}
