package pubsubio

import (
	"context"
	"fmt"
	"slices"
	"time"

	pubsub "cloud.google.com/go/pubsub/v2/apiv1"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
)

const (
	// perRequest is the most messages that a pull returns. As many ack ids fit in a request.
	perRequest = 1000
	// pullWait is how long a pull waits for messages, and answerWait how long any other request may take.
	pullWait, answerWait = 15 * time.Second, 5 * time.Second
)

// Subscription is one of a project.
type Subscription struct{ Project, ID string }

// ParseURL reads pubsub://PROJECT/SUBSCRIPTION.
func ParseURL(address string) (s Subscription, err error) {
	if s.Project, s.ID, err = contract.ParsePubSubURL(address); err != nil {
		return s, fault.Usagef("%w", err)
	}
	return s, nil
}

// client makes single requests, and sorts their errors.
type client struct {
	api *pubsub.SubscriptionAdminClient
	// address is the subscription as the user names it, and name as Pub/Sub does.
	address, name string
}

// dial goes to PUBSUB_EMULATOR_HOST if that is set, and otherwise takes Application Default Credentials.
func dial(ctx context.Context, address string) (*client, error) {
	s, err := ParseURL(address)
	if err != nil {
		return nil, err
	}
	reconnect := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: 20 * time.Second}
	reconnect.Backoff.MaxDelay = 5 * time.Second // gRPC's two minutes would outlast an outage
	// The credentials keep this context, and the last acknowledgements need them.
	api, err := pubsub.NewSubscriptionAdminClient(context.WithoutCancel(ctx), option.WithGRPCDialOption(grpc.WithConnectParams(reconnect)))
	if err != nil {
		return nil, fault.Permanentf(
			"cannot connect to %s: %w; set GOOGLE_APPLICATION_CREDENTIALS, or PUBSUB_EMULATOR_HOST for an emulator", address, err)
	}
	api.CallOptions = &pubsub.SubscriptionAdminCallOptions{} // its own retries would hide an outage
	return &client{api: api, address: address, name: "projects/" + s.Project + "/subscriptions/" + s.ID}, nil
}

// pull returns no messages and no error only if Pub/Sub is there and has given none.
func (c *client) pull(ctx context.Context) ([]*pubsubpb.ReceivedMessage, error) {
	waiting, cancel := context.WithTimeout(ctx, pullWait)
	defer cancel()
	response, err := c.api.Pull(waiting, &pubsubpb.PullRequest{Subscription: c.name, MaxMessages: perRequest})
	if status.Code(err) == codes.DeadlineExceeded && c.answers(ctx) {
		return nil, nil
	}
	return response.GetReceivedMessages(), c.explain("pull from", err)
}

// answers tells an idle subscription from a dead connection. A refusal is an answer, so this needs no permission.
func (c *client) answers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	_, err := c.api.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: c.name})
	return err == nil || status.Code(err) == codes.PermissionDenied
}

// acknowledge takes the ack ids of one pull. It is not cut short by the end of a run.
func (c *client) acknowledge(ctx context.Context, ids []string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerWait)
	defer cancel()
	err := c.api.Acknowledge(ctx, &pubsubpb.AcknowledgeRequest{Subscription: c.name, AckIds: ids})
	if status.Code(err) == codes.InvalidArgument { // with exactly-once delivery: a lease had run out, so its message comes again
		return nil
	}
	return c.explain("acknowledge to", err)
}

// lease keeps messages from other subscribers for a time from now. With 0 it gives them back.
func (c *client) lease(ctx context.Context, ids []string, length time.Duration) error {
	for some := range slices.Chunk(ids, perRequest) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerWait)
		err := c.api.ModifyAckDeadline(ctx,
			&pubsubpb.ModifyAckDeadlineRequest{Subscription: c.name, AckIds: some, AckDeadlineSeconds: int32(length / time.Second)})
		cancel()
		if err != nil && status.Code(err) != codes.InvalidArgument {
			return c.explain("change leases of", err)
		}
	}
	return nil
}

func (c *client) explain(action string, err error) error {
	if err == nil {
		return nil
	}
	s := status.Convert(err)
	text := fmt.Sprintf("cannot %s %s: %s (%s)", action, c.address, s.Message(), s.Code())
	switch s.Code() {
	case codes.NotFound:
		return fault.Permanentf("%s does not exist; sluice reads a subscription, not a topic, and creates none", c.address)
	case codes.PermissionDenied:
		return fault.Permanentf("%s; the account needs roles/pubsub.subscriber on the subscription", text)
	case codes.Unauthenticated: // gRPC also says so when the refresh of a token fails, which may pass
		return &fault.Error{Class: fault.Outage, Message: text + "; if that lasts, check the Application Default Credentials"}
	case codes.InvalidArgument, codes.FailedPrecondition, codes.Unimplemented:
		return fault.Permanentf("%s", text)
	default:
		return &fault.Error{Class: fault.Outage, Message: text}
	}
}
