package s3test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// SeaweedFS is a real S3 server, in a process of its own.
type SeaweedFS struct {
	// Addr is the HOST:PORT of its S3 service.
	Addr string

	process *exec.Cmd
	dir     string
	sockets []string // which no flag moves into dir
}

// StartSeaweedFS runs the program that TIPSTREAM_TEST_WEED names, or else weed, with its files in a folder.
func StartSeaweedFS(dir string) (*SeaweedFS, error) {
	program, err := exec.LookPath(cmp.Or(os.Getenv("TIPSTREAM_TEST_WEED"), "weed"))
	if err != nil {
		return nil, fmt.Errorf("install SeaweedFS, and name its program in TIPSTREAM_TEST_WEED: %w", err)
	}
	identities := fmt.Sprintf(`{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
		"credentials": [{"accessKey": %q, "secretKey": %q}]}]}`, AccessKey, SecretKey)
	if err := os.WriteFile(filepath.Join(dir, "s3.json"), []byte(identities), 0o600); err != nil {
		return nil, err
	}
	arguments := []string{
		"-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.peers=none", "-master.volumeSizeLimitMB=1024", "-volume.max=100", "-volume.minFreeSpace=0",
		"-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
	}
	services := []string{"s3", "master", "volume", "filer"}
	ports, err := freePorts(2 * len(services))
	if err != nil {
		return nil, err
	}
	var sockets []string
	for i, service := range services {
		arguments = append(arguments, "-"+service+".port="+ports[2*i], "-"+service+".port.grpc="+ports[2*i+1])
		sockets = append(sockets, "/tmp/seaweedfs-"+service+"-grpc-"+ports[2*i+1]+".sock")
	}
	output, err := os.Create(filepath.Join(dir, "weed.log"))
	if err != nil {
		return nil, err
	}
	defer output.Close()
	process := exec.Command(program, arguments...)
	process.Dir, process.Stdout, process.Stderr = dir, output, output
	return &SeaweedFS{Addr: "127.0.0.1:" + ports[0], process: process, dir: dir, sockets: sockets}, process.Start()
}

func freePorts(count int) (ports []string, err error) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // Not before the end, or a port could come twice.
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}

// Close ends the process.
func (w *SeaweedFS) Close() {
	_ = w.process.Process.Kill() // It may have ended.
	_ = w.process.Wait()
	for _, socket := range w.sockets {
		_ = os.Remove(socket)
	}
}

// NewBucketIn makes a bucket that SeaweedFS keeps. It waits until that takes writes.
func (s *Server) NewBucketIn(ctx context.Context, w *SeaweedFS) (*Bucket, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	name := newName()
	for err := w.makeBucket(ctx, name); err != nil; err = w.makeBucket(ctx, name) {
		if ctx.Err() != nil {
			output, _ := os.ReadFile(filepath.Join(w.dir, "weed.log"))
			return nil, fmt.Errorf("SeaweedFS did not start: %w\n%s", err, output)
		}
		time.Sleep(100 * time.Millisecond)
	}
	// This kind of proxy keeps the Host header, which is signed.
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: w.Addr})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	return s.add(name, proxy), nil
}

func (w *SeaweedFS) makeBucket(ctx context.Context, name string) error {
	client := s3.New(s3.Options{
		BaseEndpoint: aws.String("http://" + w.Addr),
		UsePathStyle: true,
		Region:       "us-east-1",
		Credentials:  credentials.NewStaticCredentialsProvider(AccessKey, SecretKey, ""),
		Retryer:      aws.NopRetryer{},
	})
	_, err := client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &name})
	if _, made := errors.AsType[*types.BucketAlreadyOwnedByYou](err); err != nil && !made {
		return err
	}
	const key = "ready"
	put := s3.PutObjectInput{Bucket: &name, Key: aws.String(key), Body: strings.NewReader(key)}
	if _, err := client.PutObject(ctx, &put); err != nil {
		return err
	}
	_, err = client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &name, Key: aws.String(key)})
	return err
}
