// Package texts has real servers judge internal/dialect: its reading of generated
// statements, and its questions. For a long run:
//
//	go test ./texts -texts 10000 -seed 2
//	go test ./texts -run '^$' -fuzz FuzzReads
package texts
