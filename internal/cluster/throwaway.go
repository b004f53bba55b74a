package cluster

import (
	"context"
	"os"

	"operon.dev/operon/internal/home"
)

// Throwaway returns a home for a cluster that lasts one command, and what stops that cluster and removes the home.
// It shares h's cache, so the cluster runs the images that the user has built.
func Throwaway(h home.Home) (_ home.Home, discard func() error, err error) {
	dir, err := os.MkdirTemp("", "operon-test-")
	if err != nil {
		return home.Home{}, nil, err
	}
	throwaway := home.Home{Data: dir, Cache: h.Cache}
	return throwaway, func() error {
		defer os.RemoveAll(dir)
		return Down(context.Background(), throwaway)
	}, nil
}
