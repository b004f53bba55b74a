// Package version tells which build of Operon is running.
package version

import "runtime/debug"

// Module is Operon's module path.
const Module = "operon.dev/operon"

// Devel is the version of a build that carries none.
const Devel = "devel"

// release is set by the linker in release archives.
var release string

// Operon returns the version of this build, such as v1.2.3, or Devel.
func Operon() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return Devel
}

// Of returns the version of a module that is linked into this program, or "".
func Of(module string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if dep.Path == module {
				return dep.Version
			}
		}
	}
	return ""
}
