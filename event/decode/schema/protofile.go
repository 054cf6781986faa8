package schema

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
)

type protoFile = descriptorpb.FileDescriptorProto

// parseProto reads a .proto file, or its descriptor in base64, which some registries hand back as they got it.
// It does not link the file, so the imports that only define options, as of a validator, need not be there.
func parseProto(s source) (file *protoFile, err error) {
	if descriptor, err := base64.StdEncoding.DecodeString(s.text); err == nil {
		file = &protoFile{}
		return file, proto.Unmarshal(descriptor, file)
	}
	defer func() { // The parser leaves that to its compiler, which is not used here.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s cannot be parsed: %v", s.name, cause)
		}
	}()
	handler := reporter.NewHandler(nil)
	tree, err := parser.Parse(filepath.Base(s.name), strings.NewReader(s.text), handler)
	if err != nil {
		return nil, err
	}
	result, err := parser.ResultFromAST(tree, false, handler)
	if err != nil {
		return nil, err
	}
	return result.FileDescriptorProto(), nil
}

func compileProtobuf(sources []source) (*protoSchema, error) {
	var files []*protoFile
	for _, s := range sources {
		file, err := parseProto(s)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return linkProtobuf(files)
}

// openProtobuf compiles a file on disk, with its imports.
func openProtobuf(s source, message string) (*protoSchema, error) {
	folder, err := filepath.Abs(filepath.Dir(s.name))
	if err != nil {
		return nil, err
	}
	imports := importer{folder: folder, seen: map[string]bool{}}
	if err := imports.add(s); err != nil {
		return nil, err
	}
	schema, err := linkProtobuf(imports.files)
	switch {
	case err != nil && len(imports.missing) > 0:
		return nil, fmt.Errorf("%w: put %s in its folder, or in one above", err, strings.Join(imports.missing, ", "))
	case err != nil || message == "":
		return schema, err
	}
	return schema, schema.choose(message)
}

// importer looks for imports in a folder and in those above it, one of which is the root that they start from.
type importer struct {
	folder  string
	seen    map[string]bool
	files   []*protoFile
	missing []string
}

func (im *importer) add(s source) error {
	file, err := parseProto(s)
	if err != nil {
		return err
	}
	for _, name := range file.GetDependency() {
		if im.seen[name] || isBuiltIn(name) {
			continue
		}
		im.seen[name] = true
		text, err := im.read(name)
		if errors.Is(err, fs.ErrNotExist) {
			im.missing = append(im.missing, name)
			continue
		}
		if err != nil {
			return err
		}
		if err := im.add(source{name, string(text)}); err != nil {
			return err
		}
	}
	im.files = append(im.files, file)
	return nil
}

func (im *importer) read(name string) ([]byte, error) {
	for folder := im.folder; ; folder = filepath.Dir(folder) {
		text, err := os.ReadFile(filepath.Join(folder, name))
		if !errors.Is(err, fs.ErrNotExist) || folder == filepath.Dir(folder) {
			return text, err
		}
	}
}

// optionOf returns the value of an option as a .proto file gives it, or "". A descriptor has it in a field instead.
func optionOf(options []*descriptorpb.UninterpretedOption, name string) string {
	for _, option := range options {
		var parts []string
		for _, part := range option.GetName() {
			parts = append(parts, part.GetNamePart())
		}
		if strings.Join(parts, ".") == name {
			return option.GetIdentifierValue()
		}
	}
	return ""
}
