package clients

import (
	"context"
	"slices"
	"testing"

	"github.com/IBM/sarama"
	"github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

const stillUnderWay = "a rebalance, a transaction or a reassignment ends by itself"

// kafkaCodes returns the codes that franz-go knows, which has the most.
func kafkaCodes() []int16 {
	codes := []int16{-1}
	for code := int16(1); kerr.TypedErrorForCode(code).Code == code; code++ {
		codes = append(codes, code)
	}
	return codes
}

func TestCompareFranz(t *testing.T) {
	c := comparison{t: t}
	for _, code := range kafkaCodes() {
		err := kerr.ErrorForCode(code)
		c.add(code, kerr.IsRetriable(err), err)

		class, _ := retry.Classify(err)
		assertClass(t, class, sarama.KError(code))
		assertClass(t, class, kafka.Error(code))
	}
	c.differs(reasons{stillUnderWay: "27 51 60"}, nil)

	assertClass(t, transient, &kerr.Error{Code: 1000, Retriable: true})
	assertClass(t, permanent, &kerr.Error{Code: 1000})
	assertClass(t, unrecognised, kafka.Error(1000))
}

func TestCompareKafkaGo(t *testing.T) {
	c := comparison{t: t}
	for _, code := range kafkaCodes() {
		if err := kafka.Error(code); err.Title() != "" {
			c.add(code, err.Temporary(), err)
		}
	}
	c.differs(reasons{stillUnderWay: "27 51 60", "the protocol calls them retriable": "8 9"},
		reasons{"the protocol does not call them retriable": "85 86"})
}

// kafkaBroker returns a broker that leads the topic "test", and gives answers to
// the requests of those types.
func kafkaBroker(t *testing.T, answers map[string]sarama.MockResponse) *sarama.MockBroker {
	broker := sarama.NewMockBroker(t, 1)
	t.Cleanup(broker.Close)
	answers["MetadataRequest"] = sarama.NewMockMetadataResponse(t).SetController(1).SetBroker(broker.Addr(), 1).SetLeader("test", 0, 1)
	broker.SetHandlerByMap(answers)
	return broker
}

func saramaConfig() *sarama.Config {
	config := sarama.NewConfig()
	config.Version, config.ApiVersionsRequest = sarama.V1_0_0_0, false
	return config
}

func received[T any](broker *sarama.MockBroker) int {
	return len(slices.DeleteFunc(broker.History(), func(r sarama.RequestResponse) bool {
		_, ok := r.Request.(T)
		return !ok
	}))
}

// DeleteRecords is a request for which sarama asks its general test.
func TestCompareSarama(t *testing.T) {
	config := saramaConfig()
	config.Admin.Retry.Max, config.Admin.Retry.Backoff = 1, 0
	c := comparison{t: t}
	for _, code := range kafkaCodes() {
		broker := kafkaBroker(t, map[string]sarama.MockResponse{"DeleteRecordsRequest": sarama.NewMockWrapper(&sarama.DeleteRecordsResponse{
			Topics: map[string]*sarama.DeleteRecordsResponseTopic{
				"test": {Partitions: map[int32]*sarama.DeleteRecordsResponsePartition{0: {Err: sarama.KError(code)}}},
			},
		})})
		admin, err := sarama.NewClusterAdmin([]string{broker.Addr()}, config)
		require.NoError(t, err)
		err = admin.DeleteRecords("test", map[int32]int64{0: 1})
		require.ErrorIs(t, err, sarama.KError(code))
		c.add(code, received[*sarama.DeleteRecordsRequest](broker) > 1, err)
		require.NoError(t, admin.Close())
	}
	c.differs(reasons{stillUnderWay: "27 60", "the protocol calls them retriable": "8 100 103 106 133"}, nil)
}

func TestSaramaBatchWithOneMessageTooLarge(t *testing.T) {
	broker := kafkaBroker(t, map[string]sarama.MockResponse{"ProduceRequest": sarama.NewMockProduceResponse(t)})
	config := saramaConfig()
	config.Producer.Return.Successes, config.Producer.MaxMessageBytes = true, 1000
	producer, err := sarama.NewSyncProducer([]string{broker.Addr()}, config)
	require.NoError(t, err)
	defer producer.Close()

	err = retry.Do(retrytest.Context(t), func(context.Context) error {
		return producer.SendMessages([]*sarama.ProducerMessage{
			{Topic: "test", Value: sarama.StringEncoder("small")}, {Topic: "test", Value: make(sarama.ByteEncoder, 2000)},
		})
	}, nil)
	require.IsType(t, sarama.ProducerErrors{}, err)
	assert.Equal(t, 1, received[*sarama.ProduceRequest](broker))
	assert.False(t, retry.HadNoEffect(err), "the small one was produced")
}

func TestKafkaBatches(t *testing.T) {
	failed := func(errs ...error) (batch sarama.ProducerErrors) {
		for _, err := range errs {
			batch = append(batch, &sarama.ProducerError{Msg: new(sarama.ProducerMessage), Err: err})
		}
		return batch
	}
	assertClass(t, transient, failed(sarama.ErrNotLeaderForPartition))
	assertClass(t, permanent, failed(sarama.ErrNotLeaderForPartition, sarama.ErrMessageSizeTooLarge, sarama.ErrRequestTimedOut))
	assertClass(t, permanent, sarama.ConsumerErrors{{Err: sarama.ErrTopicAuthorizationFailed}})
	assertClass(t, transient, kafka.WriteErrors{nil, kafka.LeaderNotAvailable})
	assertClass(t, permanent, kafka.WriteErrors{kafka.LeaderNotAvailable, nil, kafka.MessageSizeTooLarge})

	assert.False(t, inDoubt(t, kafka.MessageTooLargeError{}), "kafka-go checks the sizes before it sends any")
	assert.True(t, inDoubt(t, kafka.WriteErrors{nil, kafka.MessageSizeTooLarge}))
	assert.True(t, inDoubt(t, kerr.UnknownServerError))
	assert.True(t, inDoubt(t, kerr.DuplicateSequenceNumber))
}
