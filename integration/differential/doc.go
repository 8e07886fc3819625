// Package differential runs random programs on each real driver, with and without
// retrysql's connector. Nothing fails but through the program's own doing, so both
// must give the same results, errors and state of the session. For a long run:
//
//	go test ./differential -programs 1000 -seed 5000
package differential
