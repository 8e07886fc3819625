package retry_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Every Go block in the docs must be an excerpt of code that is compiled, and
// every link to a file must lead to one.
func TestDocs(t *testing.T) {
	if _, err := os.Stat(filepath.Join("examples", "go.mod")); err != nil {
		t.Skip("the docs quote nested modules, which only a checkout has")
	}
	var code strings.Builder
	pages := map[string]string{}
	require.NoError(t, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if ext := filepath.Ext(path); err != nil || ext != ".go" && ext != ".md" {
			return err
		}
		text, err := os.ReadFile(path)
		if filepath.Ext(path) == ".go" {
			code.Write(text)
		} else {
			pages[path] = string(text)
		}
		return err
	}))
	squeeze := func(s string) string { return strings.Join(strings.Fields(s), " ") }
	compiled := squeeze(code.String())

	require.NotEmpty(t, pages)
	for path, text := range pages {
		for _, block := range regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllStringSubmatch(text, -1) {
			assert.True(t, strings.Contains(compiled, squeeze(block[1])), "%s has a block that no Go file has:\n%s", path, block[1])
		}
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)[)#]`).FindAllStringSubmatch(text, -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(path), link[1]))
			assert.NoError(t, err, path)
		}
	}
}
