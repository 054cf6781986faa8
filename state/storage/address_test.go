package storage_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tipstream/tipstream/state/storage"
)

func TestCheck(t *testing.T) {
	for _, address := range []string{"lake", `C:\lake`, "a:b", "s3://b", "S3://b/k?.csv", "azblob://c/me@home/10:00"} {
		assert.NoError(t, storage.Check(address))
	}
	for address, want := range map[string]string{
		"gs://b/k":                    "gs://b/k: gs:// addresses are not supported",
		"abfss://c@host/k":            "abfss://host/k: abfss:// addresses are not supported",
		"file:///lake":                "file:// addresses are not supported",
		"s3:/b/k":                     "the name of a bucket or container must follow s3://",
		"s3://":                       "the name of a bucket or container must follow s3://",
		"s3://minio:9000/b":           "a server is named by AWS_ENDPOINT_URL",
		"s3://key:se@c/ret@b/k":       "s3://b/k: an address takes no credentials",
		"s3://b/k?X-Amz-Signature=me": "s3://b/k: an address takes no credentials",
	} {
		assert.ErrorContains(t, storage.Check(address), want)
	}
}

func TestAddressArithmetic(t *testing.T) {
	assert.Equal(t, "s3://b/lake/year=1/f", storage.Join("s3://b/lake/", "year=1/f"))
	assert.Equal(t, "s3://b/f", storage.Join("s3://b/lake", "../../f"))
	assert.Equal(t, "s3://b", storage.Dir("s3://b/f"))
	assert.Equal(t, "s3://b", storage.Dir("s3://b"))
	assert.Equal(t, "lake", storage.Base("s3://b/lake/"))

	name, within := storage.Rel("s3://b/lake/", "s3://b/lake/a/f")
	assert.Equal(t, "a/f", name)
	assert.True(t, within)
	for _, outside := range []string{"s3://b/lakes/f", "s3://b/lake/../f", "azblob://b/lake/f", "lake/f"} {
		_, within = storage.Rel("s3://b/lake", outside)
		assert.False(t, within, outside)
	}
}
