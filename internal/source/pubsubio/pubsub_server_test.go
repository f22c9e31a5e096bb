package pubsubio_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"
	"google.golang.org/grpc"

	"github.com/sluice/sluice/integration/harness"
)

// pubsubServer is pstest behind a hook. All tests share it, since a process has one PUBSUB_EMULATOR_HOST.
var pubsubServer = sync.OnceValue(func() *pstest.Server {
	fake, front := pstest.NewServerWithAddress("127.0.0.1:0"), grpc.NewServer(grpc.UnaryInterceptor(hookPubSub))
	pubsubpb.RegisterSubscriberServer(front, &fake.GServer)
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err == nil {
		err = os.Setenv("PUBSUB_EMULATOR_HOST", listener.Addr().String())
	}
	if err != nil {
		panic(err)
	}
	go func() { _ = front.Serve(listener) }() // until the tests end
	return fake
})

// pubsubHook sees each request for a subscription. An error is the answer in pstest's place.
type pubsubHook func(request any) error

// pubsubHooks has them by the subscription's name.
var pubsubHooks sync.Map

func hookPubSub(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if named, ok := request.(interface{ GetSubscription() string }); ok {
		if hook, ok := pubsubHooks.Load(named.GetSubscription()); ok {
			if err := hook.(pubsubHook)(request); err != nil {
				return nil, err
			}
		}
	}
	return handle(ctx, request)
}

// subscription is the only one of its topic.
type subscription struct {
	*harness.Fixture
	url, name, topic string

	mu  sync.Mutex
	ids []string
}

func newSubscription(t *testing.T) *subscription {
	t.Helper()
	t.Parallel()
	id := "s" + strings.ToLower(rand.Text()[:8])
	s := &subscription{
		Fixture: harness.NewFixture(t), url: "pubsub://shop/" + id,
		name: "projects/shop/subscriptions/" + id, topic: "projects/shop/topics/" + id,
	}
	_, err := pubsubServer().GServer.CreateTopic(t.Context(), &pubsubpb.Topic{Name: s.topic})
	s.Must(err)
	_, err = pubsubServer().GServer.CreateSubscription(t.Context(),
		&pubsubpb.Subscription{Name: s.name, Topic: s.topic, AckDeadlineSeconds: 10})
	s.Must(err)
	t.Cleanup(func() {
		_, err := pubsubServer().GServer.DeleteSubscription(context.Background(), &pubsubpb.DeleteSubscriptionRequest{Subscription: s.name})
		s.Must(err)
	})
	return s
}

func (s *subscription) hook(h pubsubHook) { pubsubHooks.Store(s.name, h) }

func (s *subscription) unhook() { pubsubHooks.Delete(s.name) }

func (s *subscription) publish(data, key string, attributes map[string]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ids = append(s.ids, pubsubServer().PublishOrdered(s.topic, []byte(data), attributes, key))
}

func (s *subscription) publishOrders(from, to int) {
	for n := from; n < to; n++ {
		s.publish(strings.TrimSpace(harness.Order(n)), "", nil)
	}
}

// messages returns what the server knows of each, in the order of publishing.
func (s *subscription) messages() (all []*pstest.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range s.ids {
		all = append(all, pubsubServer().Message(id))
	}
	return all
}

func (s *subscription) acknowledged() (n int) {
	for _, m := range s.messages() {
		n += min(m.Acks, 1)
	}
	return n
}

func (s *subscription) hasAcknowledged(want int) {
	s.Helper()
	if got := s.acknowledged(); got != want {
		s.Fatalf("%d messages are acknowledged, not %d", got, want)
	}
}

func (s *subscription) awaitAcknowledged(n int) {
	s.Helper()
	s.Eventually(fmt.Sprint(n, " are acknowledged"), func() bool { return s.acknowledged() == n })
}

// endLeases saves waiting for those of a process that is gone.
func (s *subscription) endLeases() {
	request := &pubsubpb.ModifyAckDeadlineRequest{Subscription: s.name}
	for _, m := range s.messages() {
		request.AckIds = append(request.AckIds, fmt.Sprint(m.ID, ":", m.Deliveries))
	}
	_, err := pubsubServer().GServer.ModifyAckDeadline(s.Context(), request)
	s.Must(err)
}

// loseAcks makes the server forget the next n acknowledgements, and counts down as it does.
// With redeliver their messages come again at once, and otherwise after endLeases.
func (s *subscription) loseAcks(n int64, redeliver bool) *atomic.Int64 {
	left := new(atomic.Int64)
	left.Store(n)
	s.hook(func(request any) (err error) {
		if ack, ok := request.(*pubsubpb.AcknowledgeRequest); ok && left.Load() > 0 {
			left.Add(-int64(len(ack.AckIds)))
			if redeliver {
				_, err = pubsubServer().GServer.ModifyAckDeadline(context.Background(),
					&pubsubpb.ModifyAckDeadlineRequest{Subscription: s.name, AckIds: ack.AckIds})
			}
			ack.AckIds = nil
		}
		return err
	})
	return left
}
