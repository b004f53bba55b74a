package server

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	mathrand "math/rand/v2"
	"net"
	"os"
	"strconv"

	"operon.dev/operon/internal/atomicfs"
)

const (
	loopback       = "127.0.0.1"
	settingsFormat = 1
	// Ports are taken from below the range that systems give to outgoing connections, so that they are still free at the next start.
	lowestPort, portRange = 20000, 10000
)

// settings are what a cluster keeps from one start to the next, besides its keys and content.
type settings struct {
	Format       int    `json:"format"`
	APIPort      int    `json:"apiPort"`
	RegistryPort int    `json:"registryPort"`
	PushPassword string `json:"pushPassword"`
	PullPassword string `json:"pullPassword"`
}

func readSettings(path string) (*settings, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &settings{Format: settingsFormat, PushPassword: rand.Text(), PullPassword: rand.Text()}, nil
	} else if err != nil {
		return nil, err
	}
	var s settings
	if err := json.Unmarshal(data, &s); err != nil {
		return nil, fmt.Errorf("%s is damaged (%w); 'operon cluster down --delete' erases the cluster", path, err)
	}
	if s.Format > settingsFormat {
		return nil, fmt.Errorf("%s was written by a later Operon; use that one, or set another OPERON_HOME", path)
	}
	return &s, nil
}

func (s *settings) write(path string) error {
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return atomicfs.WriteFile(path, data, 0o600)
}

// listen listens on the loopback port, or on another if that is 0 or taken, which it then stores.
func listen(port *int) (listener net.Listener, err error) {
	for attempt := range 100 {
		if *port == 0 || attempt > 0 {
			*port = lowestPort + mathrand.IntN(portRange)
		}
		if listener, err = net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(*port))); err == nil {
			break
		}
	}
	return listener, err
}
