package catalog

import (
	"bytes"
	stdjson "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
)

// lenient reads JSON as opm does: keys match in any letter case.
var lenient = json.JoinOptions(
	json.MatchCaseInsensitiveNames(true),
	stdjson.MatchCaseSensitiveDelimiter(true),
	stdjson.ParseBytesWithLooseRFC4648(true),
	jsontext.AllowDuplicateNames(true),
	jsontext.AllowInvalidUTF8(true),
)

// Value is a piece of JSON. A large one that was read from a catalog is only
// a position in a file until it is asked for, which is why getting at it can
// fail. A Value never changes; the zero Value is absent.
type Value struct {
	text   string
	stored *section
}

// section is where the text of a large value lies.
type section struct {
	file   io.ReaderAt
	offset int64
	size   int
	sum    uint32
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ValueOf returns the JSON form of v. It panics if v has none, which is the
// caller's mistake; text from outside goes through ParseValue.
func ValueOf(v any) Value {
	var buf bytes.Buffer
	enc := stdjson.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		panic(err)
	}
	return Value{text: string(bytes.TrimSpace(buf.Bytes()))}
}

// ParseValue returns the Value that the JSON text holds.
func ParseValue(text []byte) (Value, error) {
	compact, err := jsontext.AppendFormat(nil, text, lenient)
	return Value{text: string(compact)}, err
}

// IsZero reports whether the value is absent.
func (v Value) IsZero() bool { return v.text == "" && v.stored == nil }

// JSON returns the value as compact JSON; an absent one is null.
func (v Value) JSON() ([]byte, error) {
	text, err := v.appendTo(nil)
	if err != nil || v.stored == nil {
		return text, err
	}
	return jsontext.AppendFormat(nil, text, lenient)
}

// Decode unmarshals the value into target.
func (v Value) Decode(target any) error {
	_, err := v.decodeVia(nil, target)
	return err
}

// decodeVia is Decode with a buffer, which it returns for reuse.
func (v Value) decodeVia(buf []byte, target any) ([]byte, error) {
	buf, err := v.appendTo(buf[:0])
	if err != nil {
		return nil, err
	}
	return buf, json.Unmarshal(buf, target, lenient)
}

// Equal reports whether both values can be read and mean the same, whatever
// their spacing and order of keys.
func (v Value) Equal(other Value) bool {
	if v == other {
		return true
	}
	a, errA := v.canonical()
	b, errB := other.canonical()
	return errA == nil && errB == nil && bytes.Equal(a, b)
}

// MarshalJSON implements json.Marshaler.
func (v Value) MarshalJSON() ([]byte, error) { return v.appendTo(nil) }

// UnmarshalJSON implements json.Unmarshaler.
func (v *Value) UnmarshalJSON(text []byte) (err error) {
	*v, err = ParseValue(text)
	return err
}

func (v Value) canonical() ([]byte, error) {
	text, err := v.appendTo(nil)
	if err != nil {
		return nil, err
	}
	return jsontext.AppendFormat(nil, text, lenient, jsontext.ReorderRawObjects(true))
}

// appendTo appends the value's text, which is compact unless it is stored.
func (v Value) appendTo(buf []byte) ([]byte, error) {
	s := v.stored
	switch {
	case v.IsZero():
		return append(buf, "null"...), nil
	case s == nil:
		return append(buf, v.text...), nil
	}
	buf = slices.Grow(buf, s.size)
	text := buf[len(buf) : len(buf)+s.size]
	if n, err := s.file.ReadAt(text, s.offset); n < s.size && err != io.EOF {
		return nil, err
	} else if n < s.size || crc32.Checksum(text, castagnoli) != s.sum {
		return nil, fmt.Errorf("%v has changed since the catalog was read; read it again", s.file)
	}
	return buf[:len(buf)+s.size], nil
}
