// Package manifest reads and writes the YAML and JSON that users keep Kubernetes objects and settings in.
// All of Operon reads such files here, so that they may be saved in any usual form and errors carry file and line.
package manifest

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	fastjson "encoding/json/v2"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	kubejson "k8s.io/apimachinery/pkg/util/json"
)

// Source is a place in a file. Line counts from 1, and is 0 when unknown.
type Source struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

func (s Source) String() string {
	if s.Line == 0 {
		return s.File
	}
	return fmt.Sprintf("%s:%d", s.File, s.Line)
}

// Error is a fault at a place in a file.
type Error struct {
	Source
	Err error
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %v", e.Source, e.Err) }

func (e *Error) Unwrap() error { return e.Err }

// Errorf returns an Error at this place.
func (s Source) Errorf(format string, args ...any) error {
	return &Error{Source: s, Err: fmt.Errorf(format, args...)}
}

// Document is one non-empty YAML document or JSON value, as JSON.
type Document struct {
	Source Source
	JSON   []byte
}

// Text returns a file's content as UTF-8 without a byte order mark.
func Text(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

// UnixText is Text with LF for every line end, for a reader that does not write the file back.
func UnixText(data []byte) ([]byte, error) {
	text, err := Text(data)
	// YAML takes a lone CR for a line end too.
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	return text, err
}

// Documents splits a stream of YAML documents or concatenated JSON objects. The file name only serves messages.
func Documents(file string, data []byte) ([]Document, error) {
	text, err := fileText(file, data)
	if err != nil {
		return nil, err
	}
	if documents, ok := jsonDocuments(file, text); ok {
		return documents, nil
	}
	values, err := yamlValues(file, text)
	if err != nil {
		return nil, err
	}
	documents := make([]Document, len(values))
	for i, value := range values {
		documents[i].Source = value.source
		if documents[i].JSON, err = fastjson.Marshal(value.content, sortedKeys); err != nil {
			return nil, value.source.Errorf("%w", err)
		}
	}
	return documents, nil
}

var sortedKeys = fastjson.JoinOptions(fastjson.Deterministic(true), jsontext.AllowInvalidUTF8(true))

func fileText(file string, data []byte) ([]byte, error) {
	text, err := UnixText(data)
	if err != nil {
		return nil, Source{File: file}.Errorf("%w; save the file as UTF-8", err)
	}
	return text, nil
}

// value is one non-empty document, in the types that an unstructured object holds.
type value struct {
	source  Source
	content any
}

func values(file string, data []byte) ([]value, error) {
	text, err := fileText(file, data)
	if err != nil {
		return nil, err
	}
	documents, ok := jsonDocuments(file, text)
	if !ok {
		return yamlValues(file, text)
	}
	values := make([]value, len(documents))
	for i, document := range documents {
		values[i].source = document.Source
		if err := kubejson.Unmarshal(document.JSON, &values[i].content); err != nil {
			return nil, document.Source.Errorf("%w", err)
		}
	}
	return values, nil
}

// Unmarshal decodes a file that holds one document into a value with JSON tags. An empty file leaves it unchanged.
func Unmarshal(file string, data []byte, into any) error {
	documents, err := Documents(file, data)
	switch {
	case err != nil || len(documents) == 0:
		return err
	case len(documents) > 1:
		return documents[1].Source.Errorf("%w", errSecondDocument)
	}
	if err := json.Unmarshal(documents[0].JSON, into); err != nil {
		return documents[0].Source.Errorf("%w", err)
	}
	return nil
}

var errSecondDocument = errors.New("a second document starts here, but this file takes one; merge them or remove one")

// OneDocument returns the text of a file's only non-empty document, on the lines that it has in the file.
// It is for a caller that needs a YAML parser of its own, to keep comments or the order of keys.
func OneDocument(file string, data []byte) ([]byte, error) {
	text, err := fileText(file, data)
	if err != nil {
		return nil, err
	}
	chunks, err := yamlChunks(file, text)
	switch {
	case err != nil || len(chunks) == 0:
		return nil, err
	case len(chunks) > 1:
		return nil, chunks[1].source.Errorf("%w", errSecondDocument)
	}
	return append(bytes.Repeat([]byte("\n"), chunks[0].source.Line-1), chunks[0].text...), nil
}

func jsonDocuments(file string, text []byte) (documents []Document, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	line, counted := 1, 0
	for {
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return documents, errors.Is(err, io.EOF)
		}
		start := int(decoder.InputOffset()) - len(value)
		line, counted = line+bytes.Count(text[counted:start], []byte("\n")), start
		if string(value) != "null" {
			documents = append(documents, Document{Source{file, line}, value})
		}
	}
}
