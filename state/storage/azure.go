package storage

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"gocloud.dev/blob"
	"gocloud.dev/blob/azureblob"
)

// azure is Azure Blob Storage.
type azure struct{}

func (azure) connect(ctx context.Context, name string) (*blob.Bucket, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DisableCompression = true // or a blob that is stored compressed would not have its size
	transport.MaxIdleConnsPerHost = 10
	client, err := containerClient(name, &container.ClientOptions{ClientOptions: policy.ClientOptions{
		Transport:       watchedClient{&http.Client{Transport: transport}},
		Retry:           policy.RetryOptions{MaxRetries: maxAttempts - 1, RetryDelay: firstPause / 2},
		PerCallPolicies: []policy.Policy{realNames{}},
	}})
	if err != nil {
		return nil, err
	}
	return azureblob.OpenBucket(ctx, client, nil)
}

// containerClient reads the variables that gocloud and Azure's own tools do. gocloud's client takes no options.
func containerClient(name string, options *container.ClientOptions) (*container.Client, error) {
	connection := cmp.Or(os.Getenv("AZURE_STORAGE_CONNECTION_STRING"), os.Getenv("AZURE_STORAGEBLOB_CONNECTIONSTRING"))
	if connection != "" {
		client, err := container.NewClientFromConnectionString(connection, name, options)
		if err == nil {
			_, err = url.Parse(client.URL())
		}
		if err != nil { // It may quote the string.
			return nil, errors.New("AZURE_STORAGE_CONNECTION_STRING is not valid: " +
				"it needs AccountName and AccountKey, or BlobEndpoint and SharedAccessSignature")
		}
		return client, nil
	}

	account := azureblob.NewDefaultServiceURLOptions()
	if account.AccountName == "" {
		return nil, errors.New("no storage account is named: set AZURE_STORAGE_ACCOUNT or AZURE_STORAGE_CONNECTION_STRING")
	}
	token := strings.TrimPrefix(account.SASToken, "?")
	account.SASToken = ""
	service, err := azureblob.NewServiceURL(account)
	if err != nil {
		return nil, err
	}
	address := string(service) + "/" + name
	if key := os.Getenv("AZURE_STORAGE_KEY"); key != "" {
		credential, err := container.NewSharedKeyCredential(account.AccountName, key)
		if err != nil {
			return nil, errors.New("AZURE_STORAGE_KEY is not an account's key, which is in Base64")
		}
		return container.NewClientWithSharedKeyCredential(address, credential, options)
	}
	if token != "" {
		return container.NewClientWithNoCredential(address+"?"+token, options)
	}
	credential, err := azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{
		ClientOptions: policy.ClientOptions{Retry: policy.RetryOptions{TryTimeout: stallTimeout}},
	})
	if err != nil {
		return nil, err
	}
	return container.NewClient(address, credential, options)
}

// realNames undoes gocloud's escapes in the names of blobs. With them, a file that another program has
// written, such as hour=10%3A00/part-0.parquet, would be listed and then not found.
type realNames struct{}

var unescaper = strings.NewReplacer("__0x22__", "%22", "__0x23__", "%23", "__0x25__", "%25", "__0x3f__", "%3F")

func (realNames) Do(request *policy.Request) (*http.Response, error) {
	unescaped, err := url.Parse(unescaper.Replace(request.Raw().URL.String()))
	if err != nil {
		return nil, err
	}
	request.Raw().URL = unescaped
	return request.Next()
}

func (azure) answer(err error) (answer, bool) {
	reply, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok {
		return answer{}, false
	}
	return answer{status: reply.StatusCode, code: reply.ErrorCode}, true
}

func (azure) etag(as func(any) bool) string {
	var read azblob.DownloadStreamResponse
	var listed container.BlobItem
	switch {
	case as(&read) && read.ETag != nil:
		return string(*read.ETag)
	case as(&listed) && listed.Properties.ETag != nil:
		return string(*listed.Properties.ETag)
	}
	return ""
}

func (azure) beforeWrite(*blob.Bucket, func(any) bool, bool) {}
