//go:build integration

package storage_test

import (
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/state/storage"
)

func TestAzurite(t *testing.T) {
	root, endpoint := testbed.Azurite(t)
	testStore(t, root)
	assertFails(t, "azblob://misspelt/file", `there is no bucket or container "misspelt"`)

	credential, err := azblob.NewSharedKeyCredential(testbed.AzuriteAccount, testbed.AzuriteKey)
	require.NoError(t, err)
	owner, err := azblob.NewClientWithSharedKeyCredential(endpoint, credential, nil)
	require.NoError(t, err)
	const name = "hour=11%3A00/#1?.csv"
	_, err = owner.UploadBuffer(t.Context(), "taxi", name, []byte("another program's"), nil)
	require.NoError(t, err)
	address := storage.Join(root, name)

	host, _, _ := strings.Cut(strings.TrimPrefix(endpoint, "http://"), "/")
	t.Setenv("AZURE_STORAGE_ACCOUNT", testbed.AzuriteAccount)
	t.Setenv("AZURE_STORAGE_DOMAIN", host)
	t.Setenv("AZURE_STORAGE_PROTOCOL", "http")
	t.Setenv("AZURE_STORAGE_IS_LOCAL_EMULATOR", "true")
	t.Setenv("AZURE_STORAGE_KEY", testbed.AzuriteKey)
	t.Setenv("AZURE_STORAGE_CONNECTION_STRING", "")
	assert.Equal(t, "another program's", get(t, address))

	const wrongKey = "d3Jvbmcga2V5"
	t.Setenv("AZURE_STORAGE_KEY", wrongKey)
	assertFails(t, address, "check the credentials", wrongKey)

	reading := sas.BlobSignatureValues{ContainerName: "taxi", Permissions: "rl", ExpiryTime: time.Now().Add(time.Hour)}
	token, err := reading.SignWithSharedKey(credential)
	require.NoError(t, err)
	t.Setenv("AZURE_STORAGE_SAS_TOKEN", "?"+token.Encode())
	t.Setenv("AZURE_STORAGE_KEY", "")
	assert.Equal(t, "another program's", get(t, address))
	err = storage.WriteFile(t.Context(), address, nil)
	require.ErrorContains(t, err, "the store answered 403")
	assert.NotContains(t, err.Error(), "sig=")
}
