package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
)

var (
	errNoObject = kindOf{fs.ErrNotExist, "no such file"}
	errIsFolder = errors.New("it is a folder")
)

// kindOf is an error in other words.
type kindOf struct {
	kind error
	text string
}

func (e kindOf) Error() string { return e.text }
func (e kindOf) Unwrap() error { return e.kind }

// answer is a store's reply to a request that failed.
type answer struct {
	status        int
	code, message string
	advice        string
}

func (a answer) String() string {
	text := strings.TrimSpace(fmt.Sprintf("%d %s", a.status, a.code))
	if a.message != "" && a.message != a.code {
		text += " (" + strings.TrimSuffix(a.message, ".") + ")"
	}
	return text
}

// explain turns an SDK's error into ours. It never wraps that error, which may hold a secret, and may be
// [fs.ErrNotExist] for a file of credentials, or io.EOF for a connection.
func (b *bucket) explain(ctx context.Context, operation, address string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: operation, Path: address, Err: b.cause(ctx, err)}
}

func (b *bucket) cause(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	a, answered := b.cloud.answer(err)
	if !answered {
		return errors.New(redact(b.withoutAnswer(err)))
	}
	text := "the store answered " + redact(a.String())
	switch {
	case a.code == "NoSuchKey", a.code == "BlobNotFound":
		return errNoObject
	case a.code == "NoSuchBucket", a.code == "ContainerNotFound":
		return fmt.Errorf("there is no bucket or container %q: create it, or correct the address", b.root.bucket)
	case a.advice != "":
		return errors.New(text + ": " + a.advice)
	case a.status == http.StatusForbidden, a.status == http.StatusUnauthorized:
		advice := ": check the credentials, such as " + usualVariables[b.root.scheme] + ", and what they allow"
		return kindOf{fs.ErrPermission, text + advice}
	}
	return errors.New(text)
}

var errorPreamble = regexp.MustCompile(`^blob (\(key ".*?"\) )?\(code=\w+\): `)

// withoutAnswer says why a request got no answer, without the layers that the error has come through.
func (b *bucket) withoutAnswer(err error) string {
	if unreached, ok := errors.AsType[*noReply](err); ok {
		return unreached.Error()
	}
	text := errorPreamble.ReplaceAllString(strings.Join(strings.Fields(err.Error()), " "), "")
	if _, cause, found := strings.Cut(text, "get identity: "); found { // The AWS SDK has no type for this.
		return fmt.Sprintf("found no credentials (%s): set %s", cause, usualVariables[b.root.scheme])
	}
	return text
}

var (
	secretVariables = []string{
		"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN",
		"AZURE_STORAGE_KEY", "AZURE_STORAGE_SAS_TOKEN", "AZURE_CLIENT_SECRET",
	}
	urlPattern       = regexp.MustCompile(`[A-Za-z][A-Za-z0-9+.-]+://[^\s"]+`)
	signaturePattern = regexp.MustCompile(`(?i)\b(sig|signature|AccountKey|Credential|Security-Token)=[^\s"&;,]+`)
)

// redact takes the secrets out of a text that an SDK or a server has made.
func redact(text string) string {
	const shortestSecret = 8 // Replacing a test server's "key" would only spoil the text.
	text = urlPattern.ReplaceAllStringFunc(text, Printable)
	text = signaturePattern.ReplaceAllString(text, "$1=***")
	for _, variable := range secretVariables {
		if secret := os.Getenv(variable); len(secret) >= shortestSecret {
			text = strings.NewReplacer(secret, "***", url.QueryEscape(secret), "***").Replace(text)
		}
	}
	return text
}
