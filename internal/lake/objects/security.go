package objects

import (
	"cmp"
	"crypto/md5"
	"encoding/base64"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/sluice/sluice/internal/base/fault"
)

// unsupported begin the properties that decide who may read an object, or as whom it is written, and that sluice cannot follow.
var unsupported = []string{
	"s3.cse.", "s3.access-grants.enabled", "s3.access-points.", "s3.write.table-tag-enabled", "s3.write.namespace-tag-enabled",
	"client.credentials-provider", "client.assume-role.tags.", "gcs.impersonate.",
}

// checkSecurity refuses a property of security that would go unused.
func checkSecurity(properties map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		isUnknownSSE := strings.HasPrefix(name, "s3.sse.") && !slices.Contains([]string{"s3.sse.type", "s3.sse.key", "s3.sse.md5"}, name)
		isUnsupported := slices.ContainsFunc(unsupported, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		if value := properties[name]; (isUnknownSSE || isUnsupported) && value != "" && !strings.EqualFold(value, "false") {
			return fault.Usagef("the property %s is set, and sluice cannot follow it; it does not go on without a setting of security",
				name)
		}
	}
	return nil
}

// s3Protection is what goes with each write to S3. A customer's key also goes with each read.
type s3Protection struct {
	encryption                                  types.ServerSideEncryption
	kmsKey                                      *string
	customerAlgorithm, customerKey, customerMD5 *string
	acl                                         types.ObjectCannedACL
	tags                                        *string
}

func s3ProtectionOf(properties map[string]string) (p s3Protection, err error) {
	p.acl, p.tags = types.ObjectCannedACL(properties["s3.acl"]), s3Tags(properties)
	if p.acl != "" && !slices.Contains(p.acl.Values(), p.acl) {
		return p, fault.Usagef("s3.acl must be one of %v", p.acl.Values())
	}
	key := properties["s3.sse.key"]
	switch kind := strings.ToLower(cmp.Or(properties["s3.sse.type"], "none")); kind {
	case "none":
		if key != "" {
			return p, fault.Usagef("s3.sse.key is set, but s3.sse.type is not, so it would go unused; set that to kms, dsse-kms or custom")
		}
	case "s3":
		p.encryption = types.ServerSideEncryptionAes256
	case "kms", "dsse-kms":
		p.encryption = map[string]types.ServerSideEncryption{
			"kms": types.ServerSideEncryptionAwsKms, "dsse-kms": types.ServerSideEncryptionAwsKmsDsse,
		}[kind]
		if key != "" {
			p.kmsKey = &key
		}
	case "custom":
		raw, err := aesKey("s3.sse.key", key)
		digest := md5.Sum(raw)
		p.customerAlgorithm, p.customerKey, p.customerMD5 = new("AES256"), &key, new(base64.StdEncoding.EncodeToString(digest[:]))
		return p, err
	default:
		return p, fault.Usagef("s3.sse.type must be none, s3, kms, dsse-kms or custom")
	}
	return p, nil
}

func s3Tags(properties map[string]string) *string {
	tags := url.Values{}
	for name, value := range properties {
		if tag, isTag := strings.CutPrefix(name, "s3.write.tags."); isTag {
			tags.Set(tag, value)
		}
	}
	if len(tags) == 0 {
		return nil
	}
	return new(tags.Encode())
}

func aesKey(name, text string) ([]byte, error) {
	key, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(key) != 32 {
		return nil, fault.Usagef("%s must be a key of 256 bits, in base64", name)
	}
	return key, nil
}

// gcsProtection is a key of Cloud KMS for each write, or a customer's key for each write and read.
type gcsProtection struct {
	kmsKey      string
	customerKey []byte
}

func gcsProtectionOf(properties map[string]string) (p gcsProtection, err error) {
	p.kmsKey = properties["gcs.kms-key-name"]
	key, forReads := properties["gcs.encryption-key"], properties["gcs.decryption-key"]
	switch {
	case forReads != "" && forReads != key:
		err = fault.Usagef("gcs.decryption-key must be the same as gcs.encryption-key, since sluice reads what it writes")
	case key != "":
		p.customerKey, err = aesKey("gcs.encryption-key", key)
	}
	return p, err
}
