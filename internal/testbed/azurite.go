//go:build integration

package testbed

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/stretchr/testify/require"
)

// AzuriteAccount is the one account of [Azurite].
const AzuriteAccount = "fleet"

// AzuriteKey is that account's key.
var AzuriteKey = base64.StdEncoding.EncodeToString([]byte("never print this secret"))

// Azurite starts Microsoft's emulator of Azure Blob Storage, which lasts as long as the test. It returns the
// azblob:// address of an empty container, and the account's URL. The test cannot be parallel, since its environment
// gets the connection string. TIPSTREAM_TEST_AZURITE names the program, which otherwise is azurite-blob.
func Azurite(t testing.TB) (address, endpoint string) {
	t.Helper()
	process := exec.Command(cmp.Or(os.Getenv("TIPSTREAM_TEST_AZURITE"), "azurite-blob"),
		"--blobHost", "127.0.0.1", "--blobPort", "0", "--location", t.TempDir(),
		"--disableTelemetry", "--skipApiVersionCheck", "--silent")
	process.Env = append(os.Environ(), "AZURITE_ACCOUNTS="+AzuriteAccount+":"+AzuriteKey)
	process.Stderr = t.Output()
	output, err := process.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, process.Start(), "install Azurite, and name its azurite-blob in TIPSTREAM_TEST_AZURITE")
	t.Cleanup(func() {
		_ = process.Process.Kill() // It may have ended.
		_ = process.Wait()
	})

	endpoint = awaitURL(t, output) + "/" + AzuriteAccount
	connection := fmt.Sprintf("AccountName=%s;AccountKey=%s;BlobEndpoint=%s", AzuriteAccount, AzuriteKey, endpoint)
	t.Setenv("AZURE_STORAGE_CONNECTION_STRING", connection)
	client, err := azblob.NewClientFromConnectionString(connection, nil)
	require.NoError(t, err)
	_, err = client.CreateContainer(t.Context(), "taxi", nil)
	require.NoError(t, err)
	return "azblob://taxi", endpoint
}

func awaitURL(t testing.TB, output io.Reader) string {
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if _, url, found := strings.Cut(lines.Text(), "successfully listens on "); found {
			return url
		}
	}
	t.Fatal("Azurite has ended")
	return ""
}
