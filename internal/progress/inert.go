package progress

import (
	"io"
	"regexp"
	"strings"
	"unicode"
)

// Inert returns a writer for text that people read. It drops control characters, with which a catalog's or a log's
// text could steer a terminal, and hides the password in an address such as user:password@host.
func Inert(out io.Writer) io.Writer { return inert{out} }

type inert struct{ out io.Writer }

// What follows the @ must be a host, or NAME:TAG@DIGEST would match.
var passwordInAddress = regexp.MustCompile(`((?:^|[\s"'=]|//)[^\s"'/:@]*:)[^\s"/@]+(@[\w.-]+(?::\d{1,5})?(?:[/\s"',]|:\s|$))`)

func (w inert) Write(data []byte) (int, error) {
	text := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, string(data))
	if strings.Contains(text, "@") {
		text = passwordInAddress.ReplaceAllString(text, "${1}xxxxx$2")
	}
	_, err := io.WriteString(w.out, text)
	return len(data), err
}
