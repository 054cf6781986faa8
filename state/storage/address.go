package storage

import (
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

const s3Scheme, azureScheme = "s3", "azblob"

var (
	// A scheme needs two letters, since one is a Windows drive. It needs only one
	// slash, since cleaning a path turns "s3://" into "s3:/".
	schemePattern = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]+):[/\\]`)
	// A password may hold a slash or an at sign, and a key may hold an at sign.
	userPattern = regexp.MustCompile(`^([^:]+:[/\\]+)(?:[^/@]*:.*|[^/]*)@`)
	// A question mark alone is a wildcard.
	queryPattern  = regexp.MustCompile(`(?s)\?[\w-]+=.*`)
	bucketPattern = regexp.MustCompile(`^[\w$][\w.-]*$`)
)

// location is the parts of an address in an object store.
type location struct{ scheme, bucket, key string }

func locate(address string) location {
	scheme, rest, _ := strings.Cut(address, "://")
	bucket, key, _ := strings.Cut(rest, "/")
	return location{strings.ToLower(scheme), bucket, key}
}

// at returns the address of a key in the same bucket.
func (l location) at(key string) string {
	if key == "" {
		return l.scheme + "://" + l.bucket
	}
	return l.scheme + "://" + l.bucket + "/" + key
}

// IsRemote reports whether an address has a scheme, and so is no path. [Check] says whether it can be used.
func IsRemote(address string) bool { return schemePattern.MatchString(address) }

// Check refuses an address that is neither a path nor a place in an object store. It makes no request.
func Check(address string) error {
	match := schemePattern.FindStringSubmatch(address)
	if match == nil {
		return nil
	}
	scheme, shown := strings.ToLower(match[1]), Printable(address)
	switch {
	case scheme != s3Scheme && scheme != azureScheme:
		return fmt.Errorf("%s: %s:// addresses are not supported: give a path, s3://BUCKET/KEY or azblob://CONTAINER/KEY",
			shown, scheme)
	case shown != address:
		return fmt.Errorf("%s: an address takes no credentials or options: set them in the environment, such as %s",
			shown, usualVariables[scheme])
	case !bucketPattern.MatchString(locate(address).bucket):
		return fmt.Errorf("%s: the name of a bucket or container must follow %s://, and a server is named by %s",
			shown, scheme, endpointVariable[scheme])
	}
	return nil
}

var (
	usualVariables = map[string]string{
		s3Scheme:    "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION",
		azureScheme: "AZURE_STORAGE_ACCOUNT with AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN",
	}
	endpointVariable = map[string]string{s3Scheme: "AWS_ENDPOINT_URL", azureScheme: "AZURE_STORAGE_CONNECTION_STRING"}
)

// Printable returns an address without its user, password and query. One that passes [Check] has none.
func Printable(address string) string {
	if !IsRemote(address) {
		return address
	}
	return queryPattern.ReplaceAllString(userPattern.ReplaceAllString(address, "$1"), "")
}

// Join is [filepath.Join] for addresses. The names may hold slashes.
func Join(folder string, names ...string) string {
	if !IsRemote(folder) {
		return filepath.Join(folder, filepath.Join(names...))
	}
	if Check(folder) != nil {
		return folder // Whatever uses it will refuse it.
	}
	l := locate(folder)
	return l.at(path.Join("/", l.key, path.Join(names...))[1:])
}

// Dir returns the folder that holds a file. That of a bucket is the bucket.
func Dir(address string) string {
	if !IsRemote(address) {
		return filepath.Dir(address)
	}
	return Join(address, "..")
}

// Base returns the last part of an address.
func Base(address string) string {
	if !IsRemote(address) {
		return filepath.Base(address)
	}
	return path.Base(Printable(address))
}

// Abs returns the one spelling of an address that means the same in any working directory.
func Abs(address string) (string, error) {
	if !IsRemote(address) {
		return filepath.Abs(address)
	}
	if err := Check(address); err != nil {
		return "", err
	}
	return Join(address), nil
}

// Rel returns the way from a folder to an address, with slashes, and whether the address is within the folder.
func Rel(folder, address string) (name string, within bool) {
	if IsRemote(folder) || IsRemote(address) {
		name, within = strings.CutPrefix(Join(address)+"/", Join(folder)+"/")
		return path.Clean(name), within
	}
	name, err := filepath.Rel(folder, address)
	return filepath.ToSlash(name), err == nil && filepath.IsLocal(name)
}
