package server

import (
	"errors"
	"io/fs"
	"net/url"
	"os"

	"go.etcd.io/etcd/server/v3/embed"
)

// etcdURL names a socket in the working directory, which only its owner can enter.
// The path is relative because an absolute one could pass the 104 bytes that a socket's may have.
var etcdURL = url.URL{Scheme: "unix", Host: "etcd.sock:0"}

// startEtcd returns once etcd listens. Requests wait until it has elected itself.
func startEtcd(dataDir string, ephemeral bool) (*embed.Etcd, error) {
	if err := os.Remove(etcdURL.Host); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	config := embed.NewConfig()
	config.Dir = dataDir
	config.ListenClientUrls, config.AdvertiseClientUrls = []url.URL{etcdURL}, []url.URL{etcdURL}
	config.ListenPeerUrls = nil
	config.EnableGRPCGateway = false
	config.LogLevel = "error"
	config.UnsafeNoFsync = ephemeral
	// A lone member still waits for an election timeout before it leads.
	config.TickMs, config.ElectionMs = 50, 250
	return embed.StartEtcd(config)
}
