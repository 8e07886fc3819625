package known

// kafkaCode classifies an error code of Kafka's protocol.
func kafkaCode(code int64) Fact {
	const lastListed = 136
	switch code {
	// The protocol calls these retriable. Few are refusals: even a leader that
	// is deposed says so after it has appended.
	case 2, 3, 5, 6, 7, 8, 9, 13, 14, 15, 16, 19, 20, 41, 56, 70, 71, 72, 74, 75, 78, 80, 83, 84, 88, 100, 103, 106, 133:
		return transient
	case 89:
		return throttled
	case 27, 51, 60: // a rebalance, the last transaction or a reassignment is still under way
		return conflict
	case 10, 12, 17, 18, 21, 24, 32, 36, 37, 38, 39, 40, 42, 43, 44, 76, 87, // sizes, names and settings
		29, 30, 31, 33, 35, 53, 58: // rights, logins and versions
		return rejected
	}
	if code == 0 || code > lastListed {
		return Fact{}
	}
	return permanent
}

// franzError trusts the client on codes that are newer than kafkaCode.
func franzError(err error) Fact {
	switch f := kafkaCode(get(err, "Code").int()); {
	case f.Class != Unknown:
		return f
	case to[bool](get(err, "Retriable")):
		return transient
	}
	return permanent
}

func jetStreamError(err error) Fact {
	if code := get(err, "ErrorCode").int(); code == 10071 || code == 10164 { // the wrong last sequence
		return conflict
	}
	return responseFact(err, int(get(err, "Code").int()), nil) // JetStream borrows HTTP's statuses
}

func jetStreamSentinel(err error) Fact { return byPrefix(err.Error()).atBest(byName) }

// natsMessage classifies what follows "nats: " in a sentinel.
func natsMessage(message string) Fact {
	switch message {
	case "timeout", "stale connection", "no response from stream":
		return transient
	case "no responders available for request", "no servers available for connection", "connection reconnecting":
		return unavailable
	case "outbound buffer limit exceeded":
		return throttled
	case "connection closed": // a request that awaits its reply ends so too
		return permanent
	case "authorization violation", "maximum payload exceeded", "invalid subject", "key not found":
		return rejected
	}
	return Fact{}
}

// replyCode classifies a reply of SMTP, FTP or NNTP.
func replyCode(code int64) Fact {
	switch {
	case code == 421:
		return throttled
	case code/100 == 4:
		return unavailable
	case code/100 == 5:
		return rejected
	}
	return Fact{}
}
