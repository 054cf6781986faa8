package ingest

import (
	"archive/tar"
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/event/table"
)

func (c *content) isTar() bool {
	const magicAt, magic = 257, "ustar"
	start := c.start(magicAt + len(magic) + 1)
	return len(start) > magicAt && slices.Contains([]string{magic + "\x00", magic + " "}, string(start[magicAt:]))
}

// addArchive adds the members of a zip or tar file, or the sheets of a workbook, which is a zip file too.
func (in *Inputs) addArchive(archive *Source, data *content) error {
	members, err := membersOf(archive, data)
	if err != nil {
		data.close()
		return fmt.Errorf("%s: %w", archive.Name, err)
	}
	if slices.ContainsFunc(members, func(m *Source) bool { return m.Name == "xl/workbook.xml" }) {
		defer data.close()
		return in.addWorkbook(archive, data, members)
	}
	if archive.inArchive {
		data.close()
		members = slices.DeleteFunc(members, func(m *Source) bool { return !isData(m.Name) })
		if len(members) > 0 { // Each level could multiply what it unpacks to.
			return fmt.Errorf("%s: it is an archive within an archive: unpack the outer one first", archive.Name)
		}
	} else {
		in.cleanUp = append(in.cleanUp, data.close)
	}
	return in.addGroup(archive.Name, "archive", archive.optional, func() error {
		for _, member := range members {
			if err := in.addMember(archive, member, len(members) == 1); err != nil {
				return err
			}
		}
		return nil
	})
}

func (in *Inputs) addMember(archive, member *Source, only bool) error {
	within := strings.TrimPrefix(path.Clean(member.Name), "/")
	member.Name = archive.Name + "/" + within
	member.partition, member.inArchive, member.optional = table.PartitionValues(within), true, true
	switch {
	case slices.Contains(strings.Split(within, "/"), deltaLog):
		return fmt.Errorf("%s: it holds a Delta table, which must be read by its log: unpack it first", archive.Name)
	case tableFormat(within) != "":
		return unreadableTable(archive.Name, within)
	case isData(within) || only:
		return in.addSource(member)
	case !isHidden(within):
		in.passOverByName(member.Name)
	}
	return nil
}

// membersOf lists the files in an archive, under their names there.
func membersOf(archive *Source, data *content) ([]*Source, error) {
	isZip := data.startsWith(zipMagic)
	whole, err := data.whole()
	if err != nil {
		return nil, err
	}
	stored := archive.Size
	if archive.inArchive {
		stored = archive.packedSize
	}
	if isZip {
		return zipMembers(whole, stored)
	}
	return tarMembers(whole, stored)
}

func zipMembers(file *io.SectionReader, stored int64) (members []*Source, err error) {
	archive, err := zip.NewReader(file, file.Size())
	if err != nil {
		return nil, damaged(err)
	}
	for _, member := range archive.File {
		if member.FileInfo().IsDir() {
			continue
		}
		members = append(members, &Source{
			Name:       member.Name,
			Size:       int64(member.UncompressedSize64),
			packedSize: int64(min(member.CompressedSize64, uint64(stored))),
			open: func() (io.ReadCloser, error) {
				plain, err := member.Open()
				return damageReader{plain}, damaged(err)
			},
		})
	}
	return members, nil
}

func tarMembers(file *io.SectionReader, stored int64) (members []*Source, err error) {
	archive := tar.NewReader(file)
	for end := int64(0); ; {
		header, err := archive.Next()
		at, _ := file.Seek(0, io.SeekCurrent) // The reader keeps nothing ahead, and this cannot fail.
		switch {
		case errors.Is(err, io.EOF) && at < end+tarBlock:
			return nil, damaged(errors.New("the tar file lacks its end"))
		case errors.Is(err, io.EOF):
			return members, nil
		case err != nil:
			return nil, damaged(err)
		case header.Typeflag == tar.TypeGNUSparse || header.PAXRecords["GNU.sparse.major"] != "":
			return nil, fmt.Errorf("%s is stored as a sparse file: unpack the archive first", header.Name)
		case header.Typeflag == tar.TypeReg:
			members = append(members, &Source{
				Name:       header.Name,
				Size:       header.Size,
				packedSize: min(header.Size, stored),
				open:       sectionOf(file, at, header.Size),
			})
		}
		end = at + header.Size
	}
}

// tarBlock is the unit of a tar file. Empty blocks end one, so a file that is cut between members lacks them.
const tarBlock = 512
