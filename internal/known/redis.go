package known

import "strings"

// redisError classifies a reply of Redis by its first word.
func redisError(e interface {
	error
	RedisError()
}) Fact {
	text := e.Error()
	switch {
	case text == "redis: transaction failed":
		return conflict
	case text == "redis: nil": // like sql.ErrNoRows, it is no proof: a GETSET has set
		return rejected.atBest(byName)
	case strings.HasPrefix(text, "ERR max number of clients"):
		return throttled
	case strings.Contains(text, "-READONLY You can't write"): // from within a script
		return transient
	}
	switch word, _, _ := strings.Cut(text, " "); word {
	// go-redis itself resends after a lost reply, which is likely to come before these.
	case "LOADING", "READONLY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "NOREPLICAS", "BUSY", "UNBLOCKED", "IOERR":
		return transient
	case "ERR", "WRONGTYPE", "NOAUTH", "WRONGPASS", "NOPERM", "DENIED", "NOPROTO", "OOM", "MISCONF", "EXECABORT",
		"NOSCRIPT", "CROSSSLOT", "BUSYKEY", "BUSYGROUP", "NOGROUP", "INVALIDOBJ", "NOTBUSY", "UNKILLABLE":
		if strings.Contains(text, "script:") { // a script keeps what it wrote before it failed
			return permanent
		}
		return rejected
	}
	return Fact{}
}
