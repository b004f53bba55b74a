package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"runtime"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v2"
	"golang.org/x/sync/errgroup"
	kubejson "k8s.io/apimachinery/pkg/util/json"
)

func yamlValues(file string, text []byte) ([]value, error) {
	chunks, err := yamlChunks(file, text)
	values := make([]value, len(chunks))
	for i, chunk := range chunks {
		values[i] = chunk.value
	}
	return values, err
}

// yamlChunks parses a stream with the library, and so the YAML 1.1 rules, that Kubernetes uses, and omits empty documents.
// Documents are parsed apart: that gives each its line, and puts every core to work on a long stream.
func yamlChunks(file string, text []byte) ([]chunk, error) {
	chunks := splitDocuments(file, text)
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range chunks[1:] {
		group.Go(chunks[i+1].parse)
	}
	_ = chunks[0].parse()
	_ = group.Wait()
	for _, chunk := range chunks {
		if chunk.err != nil { // the first in the file, not the first in time
			return nil, chunk.err
		}
	}
	return slices.DeleteFunc(chunks, func(c chunk) bool { return c.content == nil }), nil
}

// chunk is the text of one document and what it parses to.
type chunk struct {
	value
	text []byte
	err  error
}

func splitDocuments(file string, text []byte) []chunk {
	var chunks []chunk
	start, startLine, offset, number := 0, 1, 0, 0
	for line := range bytes.Lines(text) {
		number++
		if marker := markerLength(line); marker > 0 {
			chunks = append(chunks, chunk{source: Source{file, startLine}, text: text[start:offset]})
			start, startLine = offset+marker, number
		}
		offset += len(line)
	}
	return append(chunks, chunk{source: Source{file, startLine}, text: text[start:]})
}

var documentMarker = regexp.MustCompile(`^(---|\.\.\.|%YAML 1\.\d)(\s|$)`)

// markerLength returns how much of a line only separates documents.
func markerLength(line []byte) int {
	if len(line) < 3 || line[0] != '%' && (line[0] != line[1] || line[0] != '-' && line[0] != '.') {
		return 0
	}
	if match := documentMarker.FindSubmatch(line); match != nil {
		return len(match[1])
	}
	return 0
}

func (c *chunk) parse() error {
	decoder := yaml.NewDecoder(bytes.NewReader(c.text))
	var parsed any
	err := decoder.Decode(&parsed)
	if err == nil {
		// The parser stops at a line indented less than the first, and tells only when asked for more.
		if err = decoder.Decode(new(any)); err == nil {
			err = errors.New("another document follows a Unicode line separator; save the file with ordinary line ends")
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		c.err = syntaxError(c.source, err)
	} else if c.content, err = jsonValue(parsed); err != nil {
		c.err = c.source.Errorf("%w", err)
	}
	return c.err
}

// jsonValue gives a YAML value the types that it would have after a trip through JSON.
func jsonValue(parsed any) (_ any, err error) {
	switch parsed := parsed.(type) {
	case map[any]any:
		fields := make(map[string]any, len(parsed))
		for key, item := range parsed {
			name, isText := key.(string)
			if !isText {
				name = fmt.Sprint(key)
			}
			if fields[name], err = jsonValue(item); err != nil {
				return nil, err
			}
		}
		return fields, nil
	case []any:
		for i, item := range parsed {
			if parsed[i], err = jsonValue(item); err != nil {
				return nil, err
			}
		}
	case int:
		return int64(parsed), nil
	case uint64:
		return float64(parsed), nil
	case float64:
		if math.IsInf(parsed, 0) || math.IsNaN(parsed) {
			return nil, fmt.Errorf("%v is not a number that JSON has; put it in quotes", parsed)
		}
		if parsed == math.Trunc(parsed) && math.Abs(parsed) < math.MaxInt64 {
			return int64(parsed), nil
		}
	}
	return parsed, nil
}

// marshalYAML writes what kubectl would. The trip through JSON gives typed values the form that their tags ask for.
func marshalYAML(fields map[string]any) ([]byte, error) {
	data, err := kubejson.Marshal(fields)
	if err != nil {
		return nil, err
	}
	var plain any
	if err := kubejson.Unmarshal(data, &plain); err != nil {
		return nil, err
	}
	return yaml.Marshal(plain)
}

var (
	yamlErrorLine = regexp.MustCompile(`(?s)^yaml: line (\d+): (.*)`)
	// The library counts lines from 0 in these messages, and from 1 in all others.
	countedFromZero = regexp.MustCompile(`^did not find expected (key|node content|'-' indicator|',' or|<document start>)`)
)

// syntaxError turns the parser's line within a document into a line of the file.
func syntaxError(document Source, err error) error {
	match := yamlErrorLine.FindStringSubmatch(err.Error())
	if match == nil {
		return document.Errorf("invalid YAML: %w", err)
	}
	line, _ := strconv.Atoi(match[1])
	if !countedFromZero.MatchString(match[2]) {
		line--
	}
	document.Line += line
	return document.Errorf("invalid YAML: %s; check the indentation and quotes here and just above", match[2])
}
