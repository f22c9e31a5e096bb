package objects

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/sluice/sluice/internal/base/fault"
)

type s3Service struct {
	s3Protection
	client *s3.Client
}

func newS3(properties map[string]string) (service, error) {
	isTrue := func(name string) bool { return strings.EqualFold(properties[name], "true") }
	if isTrue("s3.remote-signing-enabled") {
		return nil,
			fault.Usagef("the catalog wants to sign requests to S3, which sluice cannot ask it to; have it vend credentials instead")
	}
	if endpoint := properties["s3.endpoint"]; endpoint != "" && !strings.Contains(endpoint, "://") {
		return nil, fault.Usagef("s3.endpoint must begin with https:// or http://")
	}
	protection, err := s3ProtectionOf(properties)
	if err != nil {
		return nil, err
	}
	config, err := AWSConfig(properties, "s3")
	if err != nil {
		return nil, err
	}
	if isTrue("s3.anonymous") {
		config.Credentials = aws.AnonymousCredentials{}
	}
	return s3Service{protection, s3.NewFromConfig(config, func(o *s3.Options) {
		if endpoint := properties["s3.endpoint"]; endpoint != "" {
			o.BaseEndpoint = &endpoint
		}
		o.UsePathStyle = isTrue("s3.path-style-access") || o.BaseEndpoint != nil && !isTrue("s3.force-virtual-addressing")
		if o.BaseEndpoint != nil { // many other stores refuse the checksums that AWS has added
			o.RequestChecksumCalculation, o.ResponseChecksumValidation = aws.RequestChecksumCalculationWhenRequired, aws.ResponseChecksumValidationWhenRequired
		}
	})}, nil
}

// s3Error cuts an answer of the service down to what it says.
func s3Error(err error) error {
	answer, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		if request, ok := errors.AsType[*url.Error](err); ok { // without the SDK's wrapping, and the long URL
			return request.Err
		}
		return err
	}
	switch answer.ErrorCode() {
	case "NoSuchKey", "NotFound":
		return fs.ErrNotExist
	case "AccessDenied", "Forbidden", "InvalidObjectState":
		return fmt.Errorf("%w (%s)", ErrRefused, answer.ErrorMessage())
	case "InvalidRange":
		return ErrChanged
	case "NoSuchBucket":
		return errNoBucket
	case "PermanentRedirect", "MovedPermanently":
		return fault.Permanentf("the bucket is in another region; set s3.region or AWS_REGION")
	}
	return fmt.Errorf("%s: %s", answer.ErrorCode(), answer.ErrorMessage())
}

var errNoBucket = fault.Permanentf("the bucket does not exist")

func etag(quoted *string) string { return strings.Trim(aws.ToString(quoted), `"`) }

func (s s3Service) head(ctx context.Context, bucket, key string) (Object, error) {
	out, err := s.client.HeadObject(ctx, &s3.HeadObjectInput{
		Bucket: &bucket, Key: &key,
		SSECustomerAlgorithm: s.customerAlgorithm, SSECustomerKey: s.customerKey, SSECustomerKeyMD5: s.customerMD5,
	})
	if err != nil {
		return Object{}, s3Error(err)
	}
	return Object{Bytes: aws.ToInt64(out.ContentLength), Modified: aws.ToTime(out.LastModified), Version: etag(out.ETag)}, nil
}

func (s s3Service) get(ctx context.Context, bucket, key string, offset, length int64) (io.ReadCloser, Object, error) {
	in := &s3.GetObjectInput{
		Bucket: &bucket, Key: &key,
		SSECustomerAlgorithm: s.customerAlgorithm, SSECustomerKey: s.customerKey, SSECustomerKeyMD5: s.customerMD5,
	}
	if length >= 0 {
		in.Range = new(fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	}
	out, err := s.client.GetObject(ctx, in)
	if err != nil {
		return nil, Object{}, s3Error(err)
	}
	return out.Body, Object{Bytes: aws.ToInt64(out.ContentLength), Modified: aws.ToTime(out.LastModified), Version: etag(out.ETag)}, nil
}

func (s s3Service) list(ctx context.Context, bucket, prefix, after string, visit func(Object) error) error {
	request := &s3.ListObjectsV2Input{Bucket: &bucket, Prefix: &prefix}
	if after != "" {
		request.StartAfter = &after
	}
	for pages := s3.NewListObjectsV2Paginator(s.client, request); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return s3Error(err)
		}
		for _, o := range page.Contents {
			if err := visit(Object{aws.ToString(o.Key), aws.ToInt64(o.Size), aws.ToTime(o.LastModified), etag(o.ETag)}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s s3Service) remove(ctx context.Context, bucket, key string) error {
	_, err := s.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &bucket, Key: &key})
	return s3Error(err)
}

func (s s3Service) create(ctx context.Context, bucket, key string) io.WriteCloser {
	return &s3Upload{ctx: ctx, s3Service: s, bucket: &bucket, key: &key}
}

// s3Upload sends a small object with one request, and a large one in parts. It
// starts no goroutine and holds only what was written, as a unit has many files open.
type s3Upload struct {
	s3Service
	ctx         context.Context //nolint:containedctx // io.Writer takes none
	bucket, key *string

	pending []byte
	id      *string // nil until the first part
	parts   []types.CompletedPart
	err     error
}

func (u *s3Upload) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && u.err == nil; {
		if len(u.pending) == partBytes {
			u.err = s3Error(u.sendPart())
		}
		n := min(len(rest), partBytes-len(u.pending))
		u.pending, rest = append(u.pending, rest[:n]...), rest[n:]
	}
	if u.err != nil {
		return 0, u.err
	}
	return len(p), nil
}

func (u *s3Upload) sendPart() error {
	var checksum types.ChecksumAlgorithm
	if u.client.Options().RequestChecksumCalculation != aws.RequestChecksumCalculationWhenRequired {
		checksum = types.ChecksumAlgorithmCrc32
	}
	if u.id == nil {
		begun, err := u.client.CreateMultipartUpload(u.ctx, &s3.CreateMultipartUploadInput{
			Bucket: u.bucket, Key: u.key, ChecksumAlgorithm: checksum,
			ServerSideEncryption: u.encryption, SSEKMSKeyId: u.kmsKey, ACL: u.acl, Tagging: u.tags,
			SSECustomerAlgorithm: u.customerAlgorithm, SSECustomerKey: u.customerKey, SSECustomerKeyMD5: u.customerMD5,
		})
		if err != nil {
			return err
		}
		u.id = begun.UploadId
	}
	number := new(int32(len(u.parts) + 1))
	sent, err := u.client.UploadPart(u.ctx, &s3.UploadPartInput{
		Bucket: u.bucket, Key: u.key, UploadId: u.id, PartNumber: number, Body: bytes.NewReader(u.pending), ChecksumAlgorithm: checksum,
		SSECustomerAlgorithm: u.customerAlgorithm, SSECustomerKey: u.customerKey, SSECustomerKeyMD5: u.customerMD5,
	})
	if err == nil {
		u.parts, u.pending = append(u.parts,
			types.CompletedPart{PartNumber: number, ETag: sent.ETag, ChecksumCRC32: sent.ChecksumCRC32}), u.pending[:0]
	}
	return err
}

func (u *s3Upload) Close() error {
	if u.err == nil {
		u.err = s3Error(u.finish())
	}
	if u.err != nil && u.id != nil {
		// If this fails too, the bucket's lifecycle rule has to drop the parts.
		_, _ = u.client.AbortMultipartUpload(u.ctx, &s3.AbortMultipartUploadInput{Bucket: u.bucket, Key: u.key, UploadId: u.id})
	}
	return u.err
}

func (u *s3Upload) finish() (err error) {
	if u.id == nil {
		_, err = u.client.PutObject(u.ctx, &s3.PutObjectInput{
			Bucket: u.bucket, Key: u.key, Body: bytes.NewReader(u.pending),
			ServerSideEncryption: u.encryption, SSEKMSKeyId: u.kmsKey, ACL: u.acl, Tagging: u.tags,
			SSECustomerAlgorithm: u.customerAlgorithm, SSECustomerKey: u.customerKey, SSECustomerKeyMD5: u.customerMD5,
		})
	} else if err = u.sendPart(); err == nil {
		_, err = u.client.CompleteMultipartUpload(u.ctx, &s3.CompleteMultipartUploadInput{
			Bucket: u.bucket, Key: u.key, UploadId: u.id, MultipartUpload: &types.CompletedMultipartUpload{Parts: u.parts},
			SSECustomerAlgorithm: u.customerAlgorithm, SSECustomerKey: u.customerKey, SSECustomerKeyMD5: u.customerMD5,
		})
	}
	return err
}
