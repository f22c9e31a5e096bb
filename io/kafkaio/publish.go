package kafkaio

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/stream/deadletter"
	"github.com/sluice/sluice/schemas"
)

const (
	// defaultMessageBytes is Kafka's own, for when the topic's cannot be asked for.
	defaultMessageBytes, leastMessageBytes, mostMessageBytes = 1 << 20, 1 << 10, 64 << 20
	// envelopeBytes is room for a message's key and header, and for the batch around it.
	envelopeBytes = 200
)

// Publisher sends dead letters to a topic. It is not safe for concurrent use.
type Publisher struct {
	Topic Topic

	client *kgo.Client
	// limit is the largest batch that the topic is believed to take.
	limit int
	row   deadletter.LetterRows
}

// Publish sends letters as JSON under the table's column names, with their ids
// as keys, and waits for the brokers. After an error some may have arrived.
func (p *Publisher) Publish(ctx context.Context, letters []failure.DeadLetter) error {
	for len(letters) > 0 {
		if err := p.connect(ctx); err != nil {
			return p.Topic.wrap(err)
		}
		messages := make([]*kgo.Record, len(letters))
		for i := range letters {
			messages[i] = p.message(letters[i])
		}
		waiting, cancel := context.WithTimeout(ctx, requestTimeout)
		results := p.client.ProduceSync(waiting, messages...)
		cancel()
		err := results.FirstErr()
		if err == nil {
			break
		}
		p.Close()
		if isTooLarge := errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge); !isTooLarge {
			p.limit = 0 // it may have been a guess, for want of an answer
			return p.Topic.wrap(err)
		}
		p.limit /= 2
		if p.limit < leastMessageBytes {
			p.limit = 0
			return fault.Permanentf("%s takes no message of %d bytes; raise its max.message.bytes", p.Topic, leastMessageBytes)
		}
	}
	return nil
}

func (p *Publisher) connect(ctx context.Context) error {
	if p.client != nil {
		return nil
	}
	options, err := p.Topic.options()
	if err != nil {
		return err
	}
	if p.limit == 0 {
		p.limit = p.askLimit(ctx)
	}
	// Without idempotence a send can be given up at its deadline. At least once is all that is promised.
	p.client, err = kgo.NewClient(append(options, kgo.DefaultProduceTopic(
		p.Topic.Name), kgo.AllowAutoTopicCreation(), kgo.DisableIdempotentWrite(),
		kgo.ProducerBatchMaxBytes(int32(p.limit)), kgo.ProducerLinger(5*time.Millisecond), kgo.ProduceRequestTimeout(requestTimeout))...)
	return err
}

func (p *Publisher) askLimit(ctx context.Context) int {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	client, err := p.Topic.client()
	if err != nil {
		return defaultMessageBytes
	}
	resources, _ := kadm.NewClient(client).DescribeTopicConfigs(ctx, p.Topic.Name) // a producer need not be allowed to
	for _, resource := range resources {
		for _, config := range resource.Configs {
			if limit, err := strconv.Atoi(config.MaybeValue()); config.Key == "max.message.bytes" && err == nil {
				return min(max(limit, leastMessageBytes), mostMessageBytes)
			}
		}
	}
	return defaultMessageBytes
}

// Close ends the publisher's connections. It may be used again.
func (p *Publisher) Close() {
	if p.client != nil {
		p.client.Close()
		p.client = nil
	}
}

// message spells a letter, and shortens it by halves until the topic takes it.
func (p *Publisher) message(l failure.DeadLetter) *kgo.Record {
	message := &kgo.Record{Key: []byte(l.ID), Value: p.spell(&l, false)}
	for keep := p.limit; len(message.Value) > p.limit-envelopeBytes && keep > 0; {
		keep /= 2
		shorten(&l, keep)
		message.Value, message.Headers = p.spell(&l, true), []kgo.RecordHeader{{Key: "sluice-truncated", Value: []byte("true")}}
	}
	return message
}

func (p *Publisher) spell(l *failure.DeadLetter, isTruncated bool) []byte {
	p.row.Fill([]failure.DeadLetter{*l})
	if isTruncated {
		p.row.DropPayloadBytes()
	}
	text := column.AppendRowJSON(nil, schemas.DeadLetters().Fields, p.row.Vectors, 0)
	return append(strconv.AppendBool(append(text[:len(text)-1], `,"truncated":`...), isTruncated), '}')
}

// shorten cuts each part of a letter that can be large to about a number of bytes.
func shorten(l *failure.DeadLetter, keep int) {
	diagnosis := *l.Diagnosis
	diagnosis.Message = string([]rune(diagnosis.Message[:min(len(diagnosis.Message), keep)]))
	diagnosis.Problems = diagnosis.Problems[:min(len(diagnosis.Problems), keep/100)]
	l.Diagnosis, l.WriterSchema = &diagnosis, ""
	l.Payload, l.Text = l.Payload[:min(len(l.Payload), keep)], l.Text[:min(len(l.Text), keep)]
	size := len(l.Key)
	for _, h := range l.Headers {
		size += len(h.Key) + len(h.Value) + len(`{"key":"","value":""}`)
	}
	if size > keep {
		l.HasKey, l.Headers = false, nil
	}
}
