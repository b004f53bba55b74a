package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
)

const maxPasswordSize = 64 << 10

func newLoginCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "login REGISTRY --username NAME",
		Short: "Store credentials for a registry",
		Long: `Check credentials with a registry, and store them in a file that only you can read.
Logins made with Docker or Podman work without this.`,
		Example: `  echo "$TOKEN" | operon login quay.io --username me --password-stdin`,
		Args:    cobra.ExactArgs(1),
	}
	username := cmd.Flags().StringP("username", "u", "", "user name")
	password := cmd.Flags().StringP("password", "p", "", "password or token; other users of this machine can see it, so prefer --password-stdin")
	fromStdin := cmd.Flags().Bool("password-stdin", false, "read the password or token from standard input")
	_ = cmd.MarkFlagRequired("username")
	cmd.MarkFlagsMutuallyExclusive("password", "password-stdin")
	registry := addRegistryFlags(cmd.Flags())

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := registry.client(cmd)
		if err != nil {
			return err
		}
		if *password == "" {
			if *password, err = readPassword(cmd, *fromStdin); err != nil {
				return err
			}
		}
		if *username == "" || *password == "" {
			return errors.New("the user name or the password is empty")
		}
		if err := client.Login(cmd.Context(), args[0], *username, *password); err != nil {
			return err
		}
		reporter(cmd).Infof("Logged in to %s. The credentials are in %s.", args[0], image.AuthFile(client.Home()))
		return nil
	}
	return cmd
}

func readPassword(cmd *cobra.Command, fromStdin bool) (string, error) {
	if fromStdin {
		password, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), maxPasswordSize+1))
		if len(password) > maxPasswordSize {
			return "", fmt.Errorf("the password is longer than %d KiB", maxPasswordSize>>10)
		}
		return strings.TrimRight(strings.TrimPrefix(string(password), "\ufeff"), "\r\n"), err
	}
	terminal := int(os.Stdin.Fd())
	state, err := term.MakeRaw(terminal)
	if err != nil {
		return "", errors.New("there is no terminal to ask for the password on; use --password-stdin")
	}
	defer func() { _ = term.Restore(terminal, state) }()
	// In raw mode Ctrl-C ends the prompt, which a signal would not.
	password, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, cmd.ErrOrStderr()}, "").ReadPassword("Password: ")
	if errors.Is(err, io.EOF) {
		return "", errors.New("no password was given")
	}
	return password, err
}

func newLogoutCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "logout REGISTRY",
		Short: "Remove the credentials that 'operon login' stored",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			h, err := home.Find()
			if err != nil {
				return err
			}
			found, err := image.RemoveLogin(h, args[0])
			if err == nil && !found {
				return fmt.Errorf("%s has no login for %s; Docker's and Podman's are theirs to remove", image.AuthFile(h), args[0])
			}
			return err
		},
	}
}
