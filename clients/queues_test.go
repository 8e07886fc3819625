package clients

import (
	"net/textproto"
	"testing"

	"github.com/IBM/sarama"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/retry/retry"
)

func TestQueuesAndMail(t *testing.T) {
	for want, errs := range map[retry.Class][]error{
		permanent: {
			sarama.ErrClosedClient, sarama.ConfigurationError("no"), sarama.PacketEncodingError{},
			nats.ErrConnectionClosed, nats.ErrAuthorization, nats.ErrMaxPayload, nats.ErrBadSubject, nats.ErrKeyNotFound,
			nats.ErrStreamNotFound, jetstream.ErrKeyNotFound, jetstream.ErrStreamNotFound,
			&textproto.Error{Code: 550}, &textproto.Error{Code: 503},
		},
		transient: {
			sarama.ErrOutOfBrokers, &sarama.ProducerError{Msg: new(sarama.ProducerMessage), Err: sarama.ErrNotLeaderForPartition},
			nats.ErrTimeout, nats.ErrNoResponders, nats.ErrNoServers, nats.ErrConnectionReconnecting, nats.ErrStaleConnection,
			nats.ErrNoStreamResponse, jetstream.ErrNoStreamResponse, &jetstream.APIError{Code: 503, ErrorCode: 10008},
			&textproto.Error{Code: 450},
		},
		throttled: {kgo.ErrMaxBuffered, nats.ErrReconnectBufExceeded, &textproto.Error{Code: 421}},
		conflict:  {&nats.APIError{Code: 400, ErrorCode: 10071}, &jetstream.APIError{Code: 400, ErrorCode: 10164}},
	} {
		for _, err := range errs {
			assertClass(t, want, err)
		}
	}
}
