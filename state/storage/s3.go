package storage

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/s3/transfermanager"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"gocloud.dev/blob"
	"gocloud.dev/blob/s3blob"
)

// amazon is S3, and the stores that speak it.
type amazon struct{}

func (amazon) connect(ctx context.Context, bucket string) (*blob.Bucket, error) {
	settings, err := config.LoadDefaultConfig(ctx,
		config.WithDefaultRegion("us-east-1"),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(stallTimeout)), // for credentials
		config.WithLogger(logging.Nop{}),
	)
	if err != nil {
		return nil, err
	}
	client := s3.NewFromConfig(settings, func(o *s3.Options) {
		o.Retryer = retry.NewStandard(setRetries)
		if buildable, ok := o.HTTPClient.(*awshttp.BuildableClient); ok {
			o.HTTPClient = buildable.WithTimeout(0)
		}
		o.HTTPClient = storeOnly{watchedClient{o.HTTPClient}}
		if isSet("AWS_SKIP_SIGNATURE") {
			o.Credentials = aws.AnonymousCredentials{}
		}
		if o.BaseEndpoint != nil {
			o.UsePathStyle = !isSet("AWS_VIRTUAL_HOSTED_STYLE_REQUEST")
		}
		if o.BaseEndpoint != nil && os.Getenv("AWS_REQUEST_CHECKSUM_CALCULATION") == "" {
			o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired // Many know only MD5.
		}
	})
	if err := checkEndpoint(client.Options().BaseEndpoint); err != nil {
		return nil, err
	}
	return s3blob.OpenBucket(ctx, client, bucket, nil)
}

func isSet(variable string) bool {
	set, _ := strconv.ParseBool(os.Getenv(variable)) // Anything else is false.
	return set
}

// checkEndpoint does not quote the endpoint, since there is no telling where in a bad one a password is.
func checkEndpoint(endpoint *string) error {
	if endpoint == nil {
		return nil
	}
	u, err := url.Parse(*endpoint)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || Printable(*endpoint) != *endpoint {
		return errors.New("AWS_ENDPOINT_URL must be like https://HOST:PORT, with no user, password or query")
	}
	return nil
}

// storeOnly refuses a web page in place of a listing, which the SDK would read as an empty one. A store's console,
// or a proxy's login, answers every request so.
type storeOnly struct{ client s3.HTTPClient }

func (c storeOnly) Do(request *http.Request) (*http.Response, error) {
	response, err := c.client.Do(request)
	if err != nil || response.StatusCode != http.StatusOK || !request.URL.Query().Has("list-type") {
		return response, err
	}
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/html") {
		_ = response.Body.Close()
		return nil, &noReply{request.URL.Host, errors.New("it sent a web page: check AWS_ENDPOINT_URL")}
	}
	return response, nil
}

func setRetries(o *retry.StandardOptions) {
	o.MaxAttempts = maxAttempts
	o.RateLimiter = ratelimit.None // It would deny a worker retries for long after an outage.
	o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) {
		pause := firstPause << min(max(attempt-1, 0), maxAttempts)
		return pause/2 + rand.N(pause/2), nil
	})
	// S3 says this when two conditional writes overlap, and asks for another try.
	conflict := retry.RetryableErrorCode{Codes: map[string]struct{}{"ConditionalRequestConflict": {}}}
	o.Retryables = append(o.Retryables, conflict)
}

func (amazon) answer(err error) (answer, bool) {
	// Credentials are fetched by requests too, whose answers are not the store's.
	for cause := err; cause != nil; cause = errors.Unwrap(cause) {
		if operation, ok := cause.(*smithy.OperationError); ok && operation.ServiceID != s3.ServiceID { //nolint:errorlint
			return answer{}, false
		}
	}
	reply, ok := errors.AsType[*awshttp.ResponseError](err)
	if !ok || reply.HTTPStatusCode() < http.StatusMultipleChoices {
		return answer{}, false
	}
	a := answer{status: reply.HTTPStatusCode()}
	if said, ok := errors.AsType[smithy.APIError](err); ok {
		a.code, a.message = said.ErrorCode(), said.ErrorMessage()
	}
	region := reply.Response.Header.Get("X-Amz-Bucket-Region")
	if region != "" && (a.status == http.StatusMovedPermanently || a.status == http.StatusBadRequest) {
		a.advice = "the bucket is in " + region + ", so set AWS_REGION=" + region
	}
	return a, true
}

func (amazon) etag(as func(any) bool) string {
	var read s3.GetObjectOutput
	var listed types.Object
	_ = as(&read) || as(&listed)
	return aws.ToString(cmp.Or(read.ETag, listed.ETag))
}

// beforeWrite sets options that gocloud does not offer.
func (amazon) beforeWrite(b *blob.Bucket, as func(any) bool, conditional bool) {
	const largestPut = 5 << 30
	var client *s3.Client
	var uploader *transfermanager.Client
	if !b.As(&client) || !as(&uploader) {
		return
	}
	*uploader = *transfermanager.New(client, func(o *transfermanager.Options) {
		o.RequestChecksumCalculation = client.Options().RequestChecksumCalculation
		o.FailTimeout = gracePeriod // Without it, the parts of an interrupted upload stay, unseen.
		if conditional {
			o.MultipartUploadThreshold = largestPut // The probe has not tried a condition on an upload in parts.
		}
	})
}
