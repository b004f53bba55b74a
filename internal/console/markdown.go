package console

import (
	"bytes"
	"html/template"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// maxMarkdown is several times the longest public description. Longer text is shown as it is, without parsing.
const maxMarkdown = 128 << 10

// converter has no parsers for HTML, so that it reads markup as text.
var converter = sync.OnceValue(func() goldmark.Markdown {
	blocks := slices.DeleteFunc(parser.DefaultBlockParsers(), func(p util.PrioritizedValue) bool { return p.Value == parser.NewHTMLBlockParser() })
	inlines := slices.DeleteFunc(parser.DefaultInlineParsers(), func(p util.PrioritizedValue) bool { return p.Value == parser.NewRawHTMLParser() })
	return goldmark.New(
		goldmark.WithParser(parser.NewParser(
			parser.WithBlockParsers(blocks...), parser.WithInlineParsers(inlines...),
			parser.WithParagraphTransformers(parser.DefaultParagraphTransformers()...),
			parser.WithASTTransformers(util.Prioritized(disarm{}, 1000)),
		)),
		goldmark.WithExtensions(extension.Linkify, extension.Strikethrough,
			extension.NewTable(extension.WithTableCellAlignMethod(extension.TableCellAlignNone))),
	)
})

// markdown renders a stranger's text so that it loads nothing and runs nothing.
func markdown(source string) template.HTML {
	var html bytes.Buffer
	if len(source) > maxMarkdown || converter().Convert([]byte(source), &html) != nil {
		return template.HTML("<pre>" + template.HTMLEscapeString(source) + "</pre>")
	}
	return template.HTML(html.String())
}

// disarm turns images into links, and links that lead anywhere but the web into their text.
type disarm struct{}

func (disarm) Transform(document *ast.Document, reader text.Reader, _ parser.Context) {
	var nodes []ast.Node
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			nodes = append(nodes, node)
		}
		return ast.WalkContinue, nil
	})
	for _, node := range nodes {
		switch node := node.(type) {
		case *ast.Heading: // The page has two levels of its own.
			node.Level = min(node.Level+2, 6)
		case *ast.Image:
			relink(node, node.Destination)
		case *ast.Link:
			relink(node, node.Destination)
		case *ast.AutoLink:
			node.AppendChild(node, ast.NewString(node.Label(reader.Source())))
			relink(node, node.URL(reader.Source()))
		}
	}
}

func relink(node ast.Node, destination []byte) {
	parent := node.Parent()
	if !node.HasChildren() {
		node.AppendChild(node, ast.NewString(destination))
	}
	link := ast.NewLink()
	link.Destination = destination
	link.SetAttributeString("rel", "noopener noreferrer")
	link.SetAttributeString("target", "_blank")
	_, inLink := parent.(*ast.Link)
	for node.HasChildren() {
		if inLink || webLink(string(destination)) == "" {
			parent.InsertBefore(parent, node, node.FirstChild())
		} else {
			link.AppendChild(link, node.FirstChild())
		}
	}
	if link.HasChildren() {
		parent.InsertBefore(parent, node, link)
	}
	parent.RemoveChild(parent, node)
}

// webLink returns an address if it is one on the web, and otherwise "".
func webLink(address string) string {
	address = strings.TrimSpace(address)
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return ""
	}
	return address
}
