package mssql

import (
	"encoding/binary"
	"io"
	"slices"
	"unicode/utf16"
)

// This file has the parts of [MS-TDS] 7.4 that the tests need.

// The types of packets.
const (
	packetBatch       = 1
	packetRPC         = 3
	packetReply       = 4
	packetAttention   = 6
	packetTransaction = 14
	packetLogin       = 16
	packetPrelogin    = 18
)

// The bits of a DONE token's status.
const (
	doneMore      = 0x01
	doneError     = 0x02
	doneCount     = 0x10
	doneAttention = 0x20
)

// The types of ENVCHANGE tokens.
const (
	began      = 8
	committed  = 9
	rolledBack = 10
)

const (
	headerSize = 8
	lastPacket = 1
)

var little = binary.LittleEndian

// readMessage joins the packets of one message.
func readMessage(r io.Reader) (kind byte, body []byte, err error) {
	for {
		var header [headerSize]byte
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return 0, nil, err
		}
		part := make([]byte, binary.BigEndian.Uint16(header[2:])-headerSize)
		if _, err := io.ReadFull(r, part); err != nil {
			return 0, nil, err
		}
		if body = append(body, part...); header[1]&lastPacket != 0 {
			return header[0], body, nil
		}
	}
}

// writeReply sends a reply that fits in one packet.
func writeReply(w io.Writer, body []byte) error {
	header := []byte{packetReply, lastPacket, 0, 0, 0, 0, 1, 0}
	binary.BigEndian.PutUint16(header[2:], uint16(headerSize+len(body)))
	_, err := w.Write(append(header, body...))
	return err
}

// noEncryption is a PRELOGIN reply with one option, ENCRYPT_NOT_SUP.
var noEncryption = []byte{1, 0, 6, 0, 1, 0xff, 2}

// requestText returns the text of a batch or of sp_executesql, the name of a
// procedure, or what is asked of the transaction manager.
func requestText(kind byte, body []byte) string {
	body = body[little.Uint32(body):] // past ALL_HEADERS
	switch first := little.Uint16(body); {
	case kind == packetBatch:
		return decode(body)
	case kind == packetTransaction:
		return map[uint16]string{5: "BEGIN", 7: "COMMIT", 8: "ROLLBACK"}[first]
	case first != 0xffff:
		return decode(body[2:][:2*first])
	}
	// The procedure's number and flags, then a parameter's name, flags, type, limit and collation.
	body = body[6+2+1+2+5:]
	return decode(body[2:][:little.Uint16(body)])
}

func decode(b []byte) string {
	units := make([]uint16, len(b)/2)
	for i := range units {
		units[i] = little.Uint16(b[2*i:])
	}
	return string(utf16.Decode(units))
}

// encode returns s, which is ASCII, after its length in the given number of bytes.
func encode(s string, lengthSize int) []byte {
	b := little.AppendUint16(nil, uint16(len(s)))[:lengthSize]
	for _, c := range s {
		b = little.AppendUint16(b, uint16(c))
	}
	return b
}

func sized(token byte, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return append(little.AppendUint16([]byte{token}, uint16(len(body))), body...)
}

func loginAck() []byte {
	return sized(0xad, []byte{1, 0x74, 0, 0, 4}, encode("test", 1), []byte{16, 0, 0, 0})
}

func done(status uint16, rows int) []byte {
	return little.AppendUint64(little.AppendUint32([]byte{0xfd}, uint32(status)), uint64(rows))
}

// message returns an INFO token, or an ERROR one if the severity is over 10.
func message(number uint32, severity byte, text string) []byte {
	token := byte(0xab)
	if severity > 10 {
		token = 0xaa
	}
	return sized(token, little.AppendUint32(nil, number), []byte{1, severity}, encode(text, 2), []byte{0, 0, 1, 0, 0, 0})
}

func transactionChange(kind byte) []byte {
	descriptor := little.AppendUint64([]byte{8}, 1)
	if kind == began {
		return sized(0xe3, []byte{kind}, descriptor, []byte{0})
	}
	return sized(0xe3, []byte{kind, 0}, descriptor)
}

const typeInt = 0x38

// resultSet returns a column of type int, and its rows.
func resultSet(values ...int) []byte {
	b := append([]byte{0x81, 1, 0, 0, 0, 0, 0, 0, 0, typeInt}, encode("n", 1)...)
	for _, v := range values {
		b = little.AppendUint32(append(b, 0xd1), uint32(v))
	}
	return b
}

func returnStatus(n uint32) []byte { return little.AppendUint32([]byte{0x79}, n) }

func returnValue(name string, n uint32) []byte {
	return little.AppendUint32(slices.Concat([]byte{0xac, 0, 0}, encode(name, 1), []byte{1, 0, 0, 0, 0, 0, 0, typeInt}), n)
}
