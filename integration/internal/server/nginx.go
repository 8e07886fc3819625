//go:build unix

package server

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
)

const nginxConfig = `daemon off;
master_process off;
pid pid;
error_log stderr crit;
events {}
http {
	access_log off;
	client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	%s
}
`

// Nginx starts nginx with the given content of its http block, in which ADDR
// stands for the address to listen on. files are put beside it, by name.
func Nginx(http string, files map[string][]byte) (*Server, error) {
	program, err := findNginx()
	if err != nil {
		return nil, err
	}
	return launch(func(s *Server) error {
		s.argv, s.crash = []string{program, "-e", "stderr", "-p", s.Dir, "-c", "nginx.conf"}, "KILL"
		s.ready = func() error {
			conn, err := net.Dial("tcp", s.Addr)
			if err != nil {
				return err
			}
			return conn.Close()
		}
		for name, content := range files {
			if err := os.WriteFile(filepath.Join(s.Dir, name), content, 0o644); err != nil {
				return err
			}
		}
		return os.WriteFile(filepath.Join(s.Dir, "nginx.conf"), fmt.Appendf(nil, nginxConfig, strings.ReplaceAll(http, "ADDR", s.Addr)), 0o644)
	})
}
