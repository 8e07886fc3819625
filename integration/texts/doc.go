// Package texts has real servers judge internal/dialect: its reading of generated
// statements, and its questions.
package texts
