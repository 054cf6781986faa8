package storage

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"
)

// cloud is what differs between object stores, beyond what gocloud hides.
type cloud interface {
	connect(ctx context.Context, bucket string) (*blob.Bucket, error)
	// answer returns what the store said, if an error comes from its reply.
	answer(err error) (answer, bool)
	// etag returns the version of what a [blob.Reader] or a [blob.ListObject] is about.
	etag(as func(any) bool) string
	// beforeWrite adjusts an upload.
	beforeWrite(b *blob.Bucket, as func(any) bool, conditional bool)
}

var clouds = map[string]cloud{s3Scheme: amazon{}, azureScheme: azure{}}

// bucket is a bucket of S3, or a container of Azure.
type bucket struct {
	root   location
	cloud  cloud
	blobs  *blob.Bucket
	probed atomic.Bool
}

// buckets keeps connections and credentials for as long as the process lives.
var buckets sync.Map

func openBucket(ctx context.Context, l location) (*bucket, error) {
	isOther := func(variable string) bool {
		return !strings.HasPrefix(variable, "AWS_") && !strings.HasPrefix(variable, "AZURE_")
	}
	key := strings.Join(append(slices.DeleteFunc(os.Environ(), isOther), l.at("")), "\x00")
	if known, ok := buckets.Load(key); ok {
		return known.(*bucket), nil
	}
	b := &bucket{root: location{l.scheme, l.bucket, ""}, cloud: clouds[l.scheme]}
	var err error
	if b.blobs, err = b.cloud.connect(ctx, l.bucket); err != nil {
		return nil, b.explain(ctx, "open", l.at(l.key), err)
	}
	known, _ := buckets.LoadOrStore(key, b)
	return known.(*bucket), nil
}

func unquote(etag string) string { return strings.Trim(etag, `"`) }

func (b *bucket) stat(ctx context.Context, address string) (Info, error) {
	if key := locate(address).key; !namesFolder(key) {
		// Where Azure has real folders, it marks them so.
		switch a, err := b.blobs.Attributes(ctx, key); {
		case err == nil && a.Metadata["hdi_isfolder"] == "true":
			return Info{Address: address, IsFolder: true}, nil
		case err == nil:
			return Info{Address: address, Size: a.Size, Modified: a.ModTime, Version: unquote(a.ETag)}, nil
		case gcerrors.Code(err) != gcerrors.NotFound:
			return Info{}, b.explain(ctx, "stat", address, err)
		}
	}
	// "Not found" may be about the bucket, or come from something that is no store. A listing tells.
	prefix := prefixOf(address)
	switch below, _, err := b.blobs.ListPage(ctx, blob.FirstPageToken, 1, &blob.ListOptions{Prefix: prefix}); {
	case err != nil:
		return Info{}, b.explain(ctx, "stat", address, err)
	case len(below) == 0 && prefix != "":
		return Info{}, &fs.PathError{Op: "stat", Path: address, Err: errNoObject}
	}
	return Info{Address: address, IsFolder: true}, nil
}

func namesFolder(key string) bool { return key == "" || strings.HasSuffix(key, "/") }

// prefixOf returns what the keys in a folder start with.
func prefixOf(folder string) string {
	key := locate(folder).key
	if namesFolder(key) {
		return key
	}
	return key + "/"
}

func (b *bucket) list(ctx context.Context, folder, prefix string) (found []Info, err error) {
	const pageSize = 1000
	within := prefixOf(folder)
	options := &blob.ListOptions{Prefix: within + prefix, Delimiter: "/"}
	for token := blob.FirstPageToken; len(token) > 0; {
		var page []*blob.ListObject
		if page, token, err = b.blobs.ListPage(ctx, token, pageSize, options); err != nil {
			return nil, b.explain(ctx, "list", folder, err)
		}
		for _, o := range page {
			switch {
			case o.Key == within: // Consoles make an empty object to stand for a folder.
			case o.Key == within+"/": // A folder with no name keeps its slash, or it would be this one.
				found = append(found, Info{Address: b.root.at(o.Key), IsFolder: true})
			case o.IsDir:
				found = append(found, Info{Address: b.root.at(strings.TrimSuffix(o.Key, "/")), IsFolder: true})
			default:
				version := unquote(b.cloud.etag(o.As))
				found = append(found, Info{Address: b.root.at(o.Key), Size: o.Size, Modified: o.ModTime, Version: version})
			}
		}
	}
	return found, nil
}

func (b *bucket) remove(ctx context.Context, address string) error {
	err := b.blobs.Delete(ctx, locate(address).key)
	if gcerrors.Code(err) == gcerrors.NotFound {
		if info, err := b.stat(ctx, address); err != nil || info.IsFolder {
			return err
		}
	}
	return b.explain(ctx, "remove", address, err)
}

func (b *bucket) draft(address string) (*draft, error) {
	if namesFolder(locate(address).key) {
		return nil, fmt.Errorf("cannot write %s: it names a folder, and not a file", address)
	}
	file, err := os.CreateTemp("", "tipstream-upload-*")
	if err != nil {
		return nil, fmt.Errorf("cannot write %s without a temporary folder, which TMPDIR names: %s", address, err.Error())
	}
	_ = os.Remove(file.Name()) // Now a crash leaves nothing. Windows refuses, and there Abort does it.
	return &draft{file}, nil
}

func (b *bucket) upload(ctx context.Context, address string, content io.Reader, conditional bool) error {
	return b.blobs.Upload(ctx, locate(address).key, content, &blob.WriterOptions{
		ContentType: "application/octet-stream",
		IfNotExist:  conditional,
		BeforeWrite: func(as func(any) bool) error {
			b.cloud.beforeWrite(b.blobs, as, conditional)
			return nil
		},
	})
}

func (b *bucket) replace(ctx context.Context, address string, d *draft) error {
	content, err := d.content()
	if err != nil {
		return err
	}
	return b.explain(ctx, "write", address, b.upload(ctx, address, content, false))
}

func (b *bucket) create(ctx context.Context, address string, d *draft) (inDoubt bool, err error) {
	content, err := d.content()
	if err != nil {
		return false, err
	}
	ctx, unanswered := noteUnanswered(ctx)
	err = b.upload(ctx, address, content, true)
	// Something between us and the store may also have sent the request twice.
	return unanswered.Load() || b.saysTaken(err), b.explain(ctx, "create", address, err)
}

// saysTaken reports whether a conditional write was refused for the file that is there.
func (b *bucket) saysTaken(err error) bool {
	a, _ := b.cloud.answer(err)
	return a.status == http.StatusPreconditionFailed || a.code == "BlobAlreadyExists"
}

func (*bucket) sync(string) error { return nil }

// probe writes a file, and then expects a conditional write of it to be refused.
func (b *bucket) probe(ctx context.Context, folder string) error {
	if b.probed.Load() {
		return nil
	}
	address := Join(folder, temporaryName())
	defer func() {
		ctx, cancel := outlive(ctx)
		defer cancel()
		_ = b.remove(ctx, address) // What cannot be removed is known by IsTemporary.
	}()
	if err := b.upload(ctx, address, strings.NewReader("first"), false); err != nil {
		return b.explain(ctx, "write in", folder, err)
	}
	err := b.upload(ctx, address, strings.NewReader("second"), true)
	switch a, _ := b.cloud.answer(err); {
	case b.saysTaken(err):
		b.probed.Store(true)
		return nil
	case err == nil:
		return fmt.Errorf("%s: %w: it ignores If-None-Match; use a newer version of it, or another store",
			folder, ErrNoConditionalWrites)
	case a.status == http.StatusNotImplemented, a.status == http.StatusBadRequest && a.code != "RequestTimeout":
		return fmt.Errorf("%s: %w: it rejects If-None-Match with %s; use a newer version of it, or another store",
			folder, ErrNoConditionalWrites, redact(a.String()))
	}
	return b.explain(ctx, "write in", folder, err)
}
