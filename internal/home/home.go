// Package home locates the directories in which Operon keeps its state.
package home

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

// Variable names the environment variable that moves all state under one directory.
const Variable = "OPERON_HOME"

// Home is one independent set of Operon's state. Its directories may not exist yet.
type Home struct {
	// Data holds what cannot be made again: the embedded cluster, credentials, unpushed images.
	Data string
	// Cache holds what may be deleted whenever Operon is not running.
	Cache string
}

// At returns the home that lives under dir.
func At(dir string) Home {
	return Home{Data: dir, Cache: filepath.Join(dir, "cache")}
}

// Find returns the home that OPERON_HOME names, or else the one in the user's data and cache directories.
func Find() (Home, error) {
	if dir := os.Getenv(Variable); dir != "" {
		dir, err := filepath.Abs(dir)
		return At(dir), err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return Home{}, fmt.Errorf("no place for Operon's state: %w; set %s", err, Variable)
	}
	data, err := userDataDir()
	if err != nil {
		return Home{}, fmt.Errorf("no place for Operon's state: %w; set %s", err, Variable)
	}
	return Home{Data: filepath.Join(data, "operon"), Cache: filepath.Join(cache, "operon")}, nil
}

func userDataDir() (string, error) {
	if runtime.GOOS != "linux" {
		return os.UserConfigDir()
	}
	if dir := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return dir, nil
	}
	dir, err := os.UserHomeDir()
	return filepath.Join(dir, ".local", "share"), err
}
