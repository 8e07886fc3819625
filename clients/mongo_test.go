package clients

import (
	"encoding/binary"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/wiremessage"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

// mongoCollection returns a collection on a server that gives one answer, in JSON,
// to every command but the handshake. If that is empty, it hangs up.
func mongoCollection(t testing.TB, answer string) *mongo.Collection {
	addr := listen(t, func(conn net.Conn) { speakMongo(conn, answer) })
	// With a server API even the handshake is an OP_MSG.
	client, err := mongo.Connect(options.Client().SetHosts([]string{addr}).SetDirect(true).
		SetServerAPIOptions(options.ServerAPI(options.ServerAPIVersion1)).SetRetryReads(false).SetRetryWrites(false))
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Disconnect(t.Context()) })
	return client.Database("test").Collection("test")
}

func speakMongo(conn net.Conn, answer string) {
	for {
		var head struct{ Length, ID, _, _ int32 }
		if binary.Read(conn, binary.LittleEndian, &head) != nil {
			return
		}
		command := make([]byte, head.Length-16)
		if _, err := io.ReadFull(conn, command); err != nil {
			return
		}
		text := answer
		if strings.Contains(string(command), "hello\x00") {
			text = `{"ok": 1, "isWritablePrimary": true, "maxWireVersion": 25, "maxBsonObjectSize": 65536,
				"maxMessageSizeBytes": 65536, "maxWriteBatchSize": 100}`
		}
		var document bson.Raw
		if bson.UnmarshalExtJSON([]byte(text), false, &document) != nil {
			return
		}
		message := wiremessage.AppendHeader(nil, int32(21+len(document)), 0, head.ID, wiremessage.OpMsg)
		message = wiremessage.AppendMsgSectionType(wiremessage.AppendMsgFlags(message, 0), wiremessage.SingleDocument)
		if _, err := conn.Write(append(message, document...)); err != nil {
			return
		}
	}
}

func mongoInsert(t testing.TB, answer string) error {
	return errorOf(mongoCollection(t, answer).InsertOne(t.Context(), bson.D{}))
}

const duplicateKey = `{"ok": 1, "writeErrors": [{"index": 0, "code": 11000}]}`

func TestMongo(t *testing.T) {
	for answer, want := range map[string]retry.Class{
		``:                         transient,
		duplicateKey:               permanent,
		`{"ok": 0, "code": 13}`:    permanent,
		`{"ok": 0, "code": 10107}`: transient,
		`{"ok": 0, "code": 112}`:   conflict,
		`{"ok": 0, "code": 251, "errorLabels": ["TransientTransactionError"]}`:               conflict,
		`{"ok": 0, "code": 189, "errorLabels": ["TransientTransactionError"]}`:               transient,
		`{"ok": 0, "code": 2, "errorLabels": ["RetryableWriteError"]}`:                       transient,
		`{"ok": 0, "code": 462, "errorLabels": ["SystemOverloadedError", "RetryableError"]}`: throttled,
		`{"ok": 1, "writeConcernError": {"code": 91}}`:                                       transient,
	} {
		assertClass(t, want, mongoInsert(t, answer))
	}

	empty := mongoCollection(t, `{"ok": 1, "cursor": {"id": {"$numberLong": "0"}, "ns": "test.test", "firstBatch": []}}`)
	err := empty.FindOne(t.Context(), bson.D{}).Err()
	require.ErrorIs(t, err, mongo.ErrNoDocuments)
	assert.Equal(t, 1, attempts(t, err))
	assertClass(t, permanent, errorOf(empty.InsertOne(t.Context(), nil)))
	assertClass(t, permanent, errorOf(empty.InsertOne(t.Context(), 1)))
}

func TestMongoMayHaveWritten(t *testing.T) {
	assert.False(t, inDoubt(t, mongoInsert(t, duplicateKey)))
	assert.True(t, inDoubt(t, mongoInsert(t, `{"ok": 1, "writeConcernError": {"code": 64}}`)))
	assert.True(t, inDoubt(t, mongoInsert(t, `{"ok": 0, "code": 12345}`)), "an unlisted code is no proof")
	midway := `{"ok": 1, "writeErrors": [{"index": 0, "code": 11000, "errmsg": "Plan executor error during update :: caused by :: E11000"}]}`
	assert.True(t, inDoubt(t, errorOf(mongoCollection(t, midway).UpdateMany(t.Context(), bson.D{}, bson.M{"$set": bson.M{"a": 1}}))))
	assert.True(t, inDoubt(t, errorOf(mongoCollection(t, duplicateKey).InsertMany(t.Context(), []bson.D{{}, {}}))))

	script := retrytest.FailAlways(mongoInsert(t, `{"ok": 0, "code": 91, "errorLabels": ["UnknownTransactionCommitResult"]}`))
	require.ErrorIs(t, retry.Do(retrytest.Context(t), script.Op, nil), retry.ErrOutcomeUnknown)
	assert.Equal(t, 1, script.Calls())
}

func TestMongoBatches(t *testing.T) {
	mixed := `{"ok": 1, "writeErrors": [{"index": 0, "code": 10107}, {"index": 1, "code": 11000}]}`
	assertClass(t, permanent, errorOf(mongoCollection(t, mixed).InsertMany(t.Context(), []bson.D{{}, {}}, options.InsertMany().SetOrdered(false))))

	failed := func(codes ...int) error {
		batch := mongo.ClientBulkWriteException{WriteErrors: map[int]mongo.WriteError{}}
		for i, code := range codes {
			batch.WriteErrors[i] = mongo.WriteError{Code: code}
		}
		return batch
	}
	assertClass(t, transient, failed(112, 10107))
	assertClass(t, permanent, failed(10107, 11000))
	assert.True(t, inDoubt(t, failed(11000)))
	assertClass(t, transient, mongo.ClientBulkWriteException{WriteConcernErrors: []mongo.WriteConcernError{{Code: 91}}})
}

func TestCompareMongo(t *testing.T) {
	c := comparison{t: t}
	for code := int32(1); code < 20_000; code++ {
		e := driver.Error{Code: code}
		c.add(code, e.RetryableRead() || e.RetryableWrite(nil), mongo.CommandError{Code: code})
	}
	c.differs(reasons{
		lostRace:                                   "24 46 112 117 239 246",
		"the server's own list has it retriable":   "402 407 453 462",
		"the server is under pressure":             "365 433 449 450",
		"a node is away, or timed out":             "133 202 10058",
		"the driver resumes a change stream on it": "63 150 13388",
	}, nil)
}
