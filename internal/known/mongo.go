package known

import "strings"

type labeled interface {
	error
	HasErrorLabel(string) bool
}

// mongoError amends what the codes of e mean with its labels.
func mongoError(e labeled) Fact {
	f := mongoCodes(e)
	switch {
	case e.HasErrorLabel("UnknownTransactionCommitResult"):
		return lostCommit
	case e.HasErrorLabel("NetworkError"):
		return broken
	case e.HasErrorLabel("SystemOverloadedError") && e.HasErrorLabel("RetryableError"):
		return throttled
	case f.Class == Transient, e.HasErrorLabel("RetryableWriteError"):
		return Fact{Class: Transient, NoEffect: e.HasErrorLabel("NoWritesPerformed")}
	case e.HasErrorLabel("TransientTransactionError"):
		return conflict
	}
	return f
}

// mongoCodes returns the most cautious of the codes in err.
func mongoCodes(err error) (f Fact) {
	take := func(e value) {
		next := mongoCode(e.get("Code").int())
		if strings.Contains(e.get("Message").string(), "error during update") { // perhaps not of its first document
			next = next.unproven()
		}
		f = moreCautious(f, next)
	}
	take(get(err))
	take(get(err, "WriteError"))
	for e := range get(err, "WriteErrors").items() {
		take(e)
	}
	// A write concern fails after the write, and a bulk write fails in part.
	concern := get(err, "WriteConcernError")
	take(concern)
	for e := range get(err, "WriteConcernErrors").items() {
		take(e)
	}
	if concern.get("Code").int() != 0 || strings.HasSuffix(namedType(err).Name(), "BulkWriteException") {
		return f.unproven()
	}
	return f
}

func mongoCode(code int64) Fact {
	switch code {
	case 0:
		return Fact{}
	case 6, 7, 89, 202, 262, 407, 9001, // the network, timeouts
		91, 133, 134, 189, 10058, 10107, 11600, 11602, 13435, 13436, // an election, a shutdown
		63, 150, 453, 13388: // the shards are changing
		return transient
	case 365, 402, 433, 449, 450, 462: // the server is under pressure
		return overloaded
	case 112: // WriteConflict
		return conflict
	case 24, 46, 117, 239, 246: // a lock or a snapshot could not be had, which may be midway
		return conflict.unproven()
	case 50, 11601: // MaxTimeMSExpired, Interrupted
		return interrupted
	case 2, 9, 13, 14, 18, 26, 40, 48, 59, 66, 73, 121, 10334, 11000: // the command, rights, names, documents
		return rejected
	}
	return permanent // MongoDB labels any other that is worth a retry
}
