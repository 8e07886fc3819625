// Package recipes holds the code of docs/recipes.md, and tests what that page says
// will happen. It has no code to import.
package recipes
