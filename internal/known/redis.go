package known

import "strings"

func redisError(e interface {
	error
	RedisError()
}) Fact {
	text := e.Error()
	switch word, _, _ := strings.Cut(text, " "); word {
	case "LOADING", "READONLY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "NOREPLICAS":
		return transient
	}
	switch {
	case text == "redis: transaction failed":
		return conflict
	case strings.HasPrefix(text, "ERR max number of clients"):
		return throttled
	case strings.Contains(text, "-READONLY You can't write"): // from within a script
		return transient
	}
	return permanent
}
