package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/generate"
	"operon.dev/operon/internal/bundle/validate"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/config"
)

type generateBundleFlags struct {
	generate.Options
	write                             generate.WriteOptions
	image, channels                   string
	inputDir, deployDir, crdsDir      string
	kustomizeDir, outputDir           string
	stdout, overwrite, digests, quiet bool
	registry                          *registryFlags
}

func newGenerateBundleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bundle",
		Short: "Generate a bundle from the project, a directory or standard input",
		Long: `Generate bundle/ and bundle.Dockerfile. The manifests come from --input-dir, or else from standard
input if that has any, or else from the project. The same input gives the same bytes, and whatever
would not take effect after install is named. What you wrote in bundle/ by hand stays.`,
		Example: `  operon generate bundle --version 0.1.0 --image registry.example/doo:v0.1.0
  kustomize build config/manifests | operon generate bundle --version 0.1.0 --channels stable
  operon generate bundle --package doo --version 0.1.0 --input-dir deploy`,
		Args: cobra.NoArgs,
	}
	var f generateBundleFlags
	flags := cmd.Flags()
	flags.StringVarP(&f.Version, "version", "v", "", "the bundle's semantic version (default: the base CSV's)")
	flags.StringVar(&f.Package, "package", "", "the package's name (default: the project's)")
	flags.StringVar(&f.Replaces, "replaces", "", "name of the CSV that this one upgrades from (default: the base CSV's)")
	flags.StringVar(&f.image, "image", "", "build from the project, with this as the operator's image")
	flags.StringVar(&f.channels, "channels", "", "comma-separated channels (default: as they are, or alpha)")
	flags.StringVar(&f.DefaultChannel, "default-channel", "", "the package's default channel")
	flags.StringSliceVar(&f.ExtraServiceAccounts, "extra-service-accounts", nil, "further accounts whose roles go into the CSV")
	flags.StringVar(&f.inputDir, "input-dir", "", "directory to read the manifests from")
	flags.StringVar(&f.deployDir, "deploy-dir", "", "the same as --input-dir")
	flags.StringVar(&f.crdsDir, "crds-dir", "", "directory to read CRDs from, besides --deploy-dir")
	flags.StringVar(&f.kustomizeDir, "kustomize-dir", config.ManifestsDir, "directory whose bases/ holds the base CSV, if the input has none")
	flags.StringVar(&f.outputDir, "output-dir", generate.DefaultDir, "directory to write the bundle to")
	flags.BoolVar(&f.stdout, "stdout", false, "print the manifests, and write nothing")
	flags.BoolVar(&f.write.Manifests, "manifests", false, "write the manifests (default: these and the metadata)")
	flags.BoolVar(&f.write.Metadata, "metadata", false, "write the metadata and the Dockerfile")
	flags.BoolVar(&f.overwrite, "overwrite", true, "update annotations.yaml and the Dockerfile if they exist")
	flags.BoolVar(&f.digests, "use-image-digests", false, "pin every image by digest, and list it as related")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "print only warnings")
	f.registry = addRegistryFlags(flags)
	output := addOutputFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("image", "input-dir", "deploy-dir")
	cmd.MarkFlagsMutuallyExclusive("stdout", "output-dir")
	cmd.MarkFlagsMutuallyExclusive("stdout", "metadata")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		b, err := f.generate(cmd)
		if err != nil {
			return err
		}
		if f.stdout {
			data, err := manifest.Marshal(b.Manifests()...)
			if err == nil {
				_, err = cmd.OutOrStdout().Write(data)
			}
			return err
		}
		written, err := f.Existing.Write(b, f.write)
		if err != nil {
			return err
		}
		printBundleNotices(cmd, written.Notices, f.quiet)
		return output.print(cmd, written, func(w io.Writer) {
			if !f.quiet {
				printFiles(w, "wrote", written.Changed)
			}
			printFiles(w, "removed", written.Removed)
			if !f.quiet && len(written.Changed)+len(written.Removed) == 0 {
				fmt.Fprintf(w, "%s is up to date.\n", f.outputDir)
			}
		})
	}
	return cmd
}

func printBundleNotices(cmd *cobra.Command, notices []generate.Notice, onlyWarnings bool) {
	for _, notice := range notices {
		if !notice.Routine {
			reporter(cmd).Warnf("%s", notice)
		} else if !onlyWarnings {
			reporter(cmd).Infof("%s", notice)
		}
	}
}

func (f *generateBundleFlags) generate(cmd *cobra.Command) (*bundle.Bundle, error) {
	p, err := project.Load(".")
	if err != nil && !errors.Is(err, project.ErrNotFound) {
		return nil, err
	}
	if err := f.complete(cmd, p); err != nil {
		return nil, err
	}
	if !f.write.Manifests {
		return generate.Metadata(f.Options)
	}
	objects, err := f.input(cmd)
	if err != nil {
		return nil, err
	}
	var b *bundle.Bundle
	var notices []generate.Notice
	switch {
	case len(objects) > 0:
		b, notices, err = generate.Generate(objects, f.Options)
	case p == nil:
		err = errors.New("there are no manifests; run this in a project, give --input-dir, or pipe them in")
	default:
		if _, err = generateFiles(cmd, p); err == nil {
			b, notices, err = generate.FromProject(p, f.image, f.Options)
		}
	}
	if err != nil {
		return nil, err
	}
	printBundleNotices(cmd, notices, f.quiet)
	if err := validate.CSV(b).Err(); err != nil {
		return nil, fmt.Errorf("the ClusterServiceVersion would not be valid:\n%w", err)
	}
	return b, nil
}

// complete fills the options from the other flags, the environment and the project, which may be nil.
func (f *generateBundleFlags) complete(cmd *cobra.Command, p *project.Project) (err error) {
	if !f.write.Manifests && !f.write.Metadata {
		f.write.Manifests, f.write.Metadata = true, true
	}
	f.write.KeepMetadata, f.Channels = !f.overwrite, bundle.SplitChannels(f.channels)
	if p != nil {
		f.Package, f.Layout = cmp.Or(f.Package, p.Name), p.Layout
		for name, dir := range map[string]*string{"output-dir": &f.outputDir, "kustomize-dir": &f.kustomizeDir} {
			if !cmd.Flags().Changed(name) {
				*dir = fromWorkingDir(p.Path(*dir))
			}
		}
	}
	if epoch := os.Getenv("SOURCE_DATE_EPOCH"); epoch != "" {
		seconds, err := strconv.ParseInt(epoch, 10, 64)
		if err != nil {
			return fmt.Errorf("SOURCE_DATE_EPOCH is %q; set it to a number of seconds", epoch)
		}
		f.CreatedAt = time.Unix(seconds, 0)
	}
	if f.digests {
		client, err := f.registry.client(cmd)
		if err != nil {
			return err
		}
		f.Pin = func(ref string) (string, error) { return client.Digest(cmd.Context(), ref) }
	}
	if f.Base, err = generate.ReadBase(f.kustomizeDir, f.Package); err != nil {
		return err
	}
	f.Existing, err = generate.ReadExisting(f.outputDir)
	return err
}

// fromWorkingDir shortens an absolute path for messages.
func fromWorkingDir(path string) string {
	working, _ := os.Getwd()
	if relative, err := filepath.Rel(working, path); err == nil {
		return relative
	}
	return path
}

// input returns the manifests of the directories or of standard input, or none if they are to come from the project.
func (f *generateBundleFlags) input(cmd *cobra.Command) ([]manifest.Object, error) {
	dirs := slices.DeleteFunc([]string{f.inputDir, f.deployDir, f.crdsDir}, func(dir string) bool { return dir == "" })
	if len(dirs) > 0 {
		objects, notices, err := generate.ReadInput(dirs...)
		if err == nil && len(objects) == 0 {
			err = fmt.Errorf("%s holds no manifests", dirs[0])
		}
		printBundleNotices(cmd, notices, f.quiet)
		return objects, err
	}
	if info, err := os.Stdin.Stat(); f.image != "" || err != nil || info.Mode()&os.ModeCharDevice != 0 {
		return nil, nil
	}
	hint := time.AfterFunc(10*time.Second, func() {
		reporter(cmd).Infof("Still reading manifests from standard input. To build from the project, give --image or close it (</dev/null).")
	})
	defer hint.Stop()
	data, err := io.ReadAll(cmd.InOrStdin())
	if err != nil {
		return nil, fmt.Errorf("read standard input: %w", err)
	}
	return manifest.Parse("standard input", data)
}
