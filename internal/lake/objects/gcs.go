package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strconv"
	"strings"

	"cloud.google.com/go/storage"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"

	"github.com/sluice/sluice/internal/base/fault"
)

type gcsService struct {
	gcsProtection
	client *storage.Client
}

func newGCS(properties map[string]string) (service, error) {
	protection, err := gcsProtectionOf(properties)
	if err != nil {
		return nil, err
	}
	tokens, err := gcsTokens(properties)
	if err != nil {
		return nil, fault.Usagef("cannot use the credentials for GCS: %w", err)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	Tune(transport)
	web := &http.Client{Transport: transport}
	if tokens != nil {
		web.Transport = &oauth2.Transport{Source: tokens, Base: transport}
	}
	options := []option.ClientOption{option.WithHTTPClient(web)}
	if host := cmp.Or(properties["gcs.service.host"], properties["gcs.endpoint"]); host != "" {
		options = append(options, option.WithEndpoint(strings.TrimSuffix(strings.TrimSuffix(host, "/"), "/storage/v1")+"/storage/v1/"))
	}
	client, err := storage.NewClient(context.Background(), options...)
	if err != nil {
		return nil, err
	}
	// Every object is written once, under a name of its own, so any request can be repeated.
	client.SetRetry(storage.WithPolicy(storage.RetryAlways), storage.WithMaxAttempts(attempts))
	return gcsService{protection, client}, nil
}

// gcsTokens returns nil for a store that takes no credentials.
func gcsTokens(properties map[string]string) (_ oauth2.TokenSource, err error) {
	ctx, key := context.Background(), []byte(properties["gcs.jsonkey"])
	if path := properties["gcs.keypath"]; path != "" {
		if key, err = os.ReadFile(path); err != nil {
			return nil, err
		}
	}
	switch token := properties["gcs.oauth2.token"]; {
	case token != "":
		return oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token}), nil
	case len(key) > 0:
		account, err := google.JWTConfigFromJSON(key, storage.ScopeReadWrite)
		if err != nil {
			return nil, err
		}
		return account.TokenSource(ctx), nil
	case strings.EqualFold(properties["gcs.no-auth"], "true"), os.Getenv("STORAGE_EMULATOR_HOST") != "":
		return nil, nil //nolint:nilnil // none is an answer here
	}
	return google.DefaultTokenSource(ctx, storage.ScopeReadWrite)
}

func gcsError(err error) error {
	answer, _ := errors.AsType[*googleapi.Error](err)
	switch {
	case errors.Is(err, storage.ErrObjectNotExist):
		return fs.ErrNotExist
	case errors.Is(err, storage.ErrBucketNotExist), answer != nil && answer.Code == http.StatusNotFound:
		return errNoBucket
	case answer != nil && answer.Code == http.StatusForbidden:
		return fmt.Errorf("%w (%.300s)", ErrRefused, cmp.Or(answer.Message, answer.Body))
	case answer != nil && answer.Code == http.StatusRequestedRangeNotSatisfiable:
		return ErrChanged
	}
	return err
}

func gcsObject(o *storage.ObjectAttrs) Object {
	return Object{o.Name, o.Size, o.Created, strconv.FormatInt(o.Generation, 10)}
}

func (s gcsService) head(ctx context.Context, bucket, key string) (Object, error) {
	o, err := s.client.Bucket(bucket).Object(key).Attrs(ctx)
	if err != nil {
		return Object{}, gcsError(err)
	}
	return gcsObject(o), nil
}

func (s gcsService) get(ctx context.Context, bucket, key string, offset, length int64) (io.ReadCloser, Object, error) {
	// Else GCS would unpack an object that is stored with Content-Encoding: gzip, and ignore the range.
	body, err := s.object(bucket, key).ReadCompressed(true).NewRangeReader(ctx, offset, length)
	if err != nil {
		return nil, Object{}, gcsError(err)
	}
	return body, Object{
		Bytes: body.Attrs.Size, Modified: body.Attrs.LastModified, Version: strconv.FormatInt(body.Attrs.Generation, 10),
	}, nil
}

func (s gcsService) list(ctx context.Context, bucket, prefix, after string, visit func(Object) error) error {
	listing := s.client.Bucket(bucket).Objects(ctx, &storage.Query{Prefix: prefix, StartOffset: after, Projection: storage.ProjectionNoACL})
	listing.PageInfo().MaxSize = 1000
	for {
		o, err := listing.Next()
		if errors.Is(err, iterator.Done) {
			return nil
		} else if err != nil {
			return gcsError(err)
		}
		if err := visit(gcsObject(o)); err != nil {
			return err
		}
	}
}

func (s gcsService) remove(ctx context.Context, bucket, key string) error {
	return gcsError(s.client.Bucket(bucket).Object(key).Delete(ctx))
}

func (s gcsService) create(ctx context.Context, bucket, key string) io.WriteCloser {
	out := s.object(bucket, key).NewWriter(ctx)
	out.KMSKeyName = s.kmsKey
	return &gcsUpload{out: out}
}

func (s gcsService) object(bucket, key string) *storage.ObjectHandle {
	return s.client.Bucket(bucket).Object(key).Key(s.customerKey)
}

// gcsUpload holds an object's start back, since the client takes memory for a whole part however little it sends.
type gcsUpload struct {
	out     *storage.Writer
	pending []byte
	isBegun bool
}

func (u *gcsUpload) Write(p []byte) (int, error) {
	if !u.isBegun && len(u.pending)+len(p) < partBytes {
		u.pending = append(u.pending, p...)
		return len(p), nil
	}
	if err := u.begin(partBytes); err != nil {
		return 0, err
	}
	n, err := u.out.Write(p)
	return n, gcsError(err)
}

func (u *gcsUpload) begin(part int) (err error) {
	if !u.isBegun {
		u.out.ChunkSize, u.out.ContentType = part, "application/octet-stream"
		_, err = u.out.Write(u.pending)
		u.pending, u.isBegun = nil, true
	}
	return gcsError(err)
}

func (u *gcsUpload) Close() error {
	return cmp.Or(u.begin(len(u.pending)+1), gcsError(u.out.Close()))
}
