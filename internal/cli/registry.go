package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
)

// registryFlags are the flags of every command that reaches a registry.
type registryFlags struct{ useHTTP, skipTLSVerify, skipTLS bool }

// addRegistryFlags adds them to a command's Flags or PersistentFlags.
func addRegistryFlags(flags *pflag.FlagSet) *registryFlags {
	f := &registryFlags{}
	flags.BoolVar(&f.useHTTP, "use-http", false, "allow plain HTTP to registries (loopback addresses never need it)")
	flags.BoolVar(&f.skipTLSVerify, "skip-tls-verify", false, "accept any certificate from registries")
	flags.BoolVar(&f.skipTLS, "skip-tls", false, "the same as --use-http --skip-tls-verify")
	_ = flags.MarkHidden("skip-tls")
	return f
}

// options returns the flags as a client's options, with the user's home.
func (f *registryFlags) options(cmd *cobra.Command) (image.Options, error) {
	h, err := home.Find()
	return image.Options{
		Home:          h,
		UseHTTP:       f.useHTTP || f.skipTLS,
		SkipTLSVerify: f.skipTLSVerify || f.skipTLS,
		Progress:      reporter(cmd),
	}, err
}

// client returns a client for registries and the user's local store.
func (f *registryFlags) client(cmd *cobra.Command) (*image.Client, error) {
	options, err := f.options(cmd)
	if err != nil {
		return nil, err
	}
	return image.NewClient(options), nil
}
