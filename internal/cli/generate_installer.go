package cli

import (
	"cmp"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/workflow/deploy"
)

func newGenerateInstallerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "installer --image REF",
		Short: "Write the operator as one install.yaml, for kubectl apply",
		Long: `Write config/default as one file. Webhooks get their certificates from cert-manager,
since a key in a published file would be everybody's.`,
		Example: `  operon generate installer --image quay.io/me/operator:v1
  operon generate installer --image quay.io/me/operator:v1 --embed-certificates --output-file - | kubectl apply --server-side -f -`,
		Args: cobra.NoArgs,
	}
	var options deploy.InstallerOptions
	cmd.Flags().StringVar(&options.Image, "image", "", "the operator's image (default: the one in the manifests)")
	cmd.Flags().StringVarP(&options.Namespace, "namespace", "n", "", "the operator's namespace (default: the one in the manifests)")
	cmd.Flags().BoolVar(&options.EmbedCertificates, "embed-certificates", false, "put webhook certificates and their private keys in the file")
	file := cmd.Flags().String("output-file", "", "`file` to write, or - for standard output (default: "+deploy.InstallerFile+" in the project)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		p, err := project.Load(".")
		if err != nil {
			return err
		}
		if err := generateIfNative(cmd, p); err != nil {
			return err
		}
		options.Progress = reporter(cmd)
		data, err := deploy.Installer(p, options)
		if err != nil {
			return err
		}
		if *file == "-" {
			_, err := cmd.OutOrStdout().Write(data)
			return err
		}
		path, mode := cmp.Or(*file, p.Path(deploy.InstallerFile)), fs.FileMode(0o644)
		if options.EmbedCertificates {
			mode = 0o600
		}
		if err := atomicfs.WriteFile(path, data, mode); err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), "wrote", path)
		return err
	}
	return cmd
}
