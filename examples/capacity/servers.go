package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/retry/retry"
)

// A server is a limit in front of some work. Each can serve about 1,000 requests a second.
type server struct {
	name   string
	work   time.Duration // for each request
	nginx  string        // the directive that sets the limit; without one, requests queue
	rate   int           // a second, if that is what is limited
	atOnce int           // otherwise
}

var servers = []server{
	{name: "nginx, limit_req", work: 20 * time.Millisecond, nginx: "limit_req zone=rate burst=100 nodelay;", rate: 1000},
	{name: "nginx, limit_conn", work: 40 * time.Millisecond, nginx: "limit_conn connections 40;", atOnce: 40},
	{name: "ten workers and an endless queue", work: 10 * time.Millisecond, atOnce: 10},
}

// ideal returns the time that a server needs if it is never idle. busy is the sum of its work.
func (s server) ideal(requests int, busy time.Duration) time.Duration {
	if s.rate > 0 {
		return time.Duration(requests) * time.Second / time.Duration(s.rate)
	}
	return busy / time.Duration(s.atOnce)
}

// A backend does the work.
type backend struct {
	work    time.Duration
	workers chan struct{} // nil if there is no end of them
	busy    atomic.Int64
}

func newBackend(s server) *backend {
	b := &backend{work: s.work}
	if s.nginx == "" {
		b.workers = make(chan struct{}, s.atOnce)
	}
	return b
}

func (b *backend) ServeHTTP(http.ResponseWriter, *http.Request) {
	if b.workers != nil {
		b.workers <- struct{}{}
		defer func() { <-b.workers }()
	}
	start := time.Now()
	time.Sleep(b.work)
	b.busy.Add(int64(time.Since(start)))
}

// start serves b, behind nginx if there is a directive for it.
func (b *backend) start(directive string) (url string, stop func(), err error) {
	origin := httptest.NewServer(b)
	if directive == "" {
		return origin.URL, origin.Close, nil
	}
	addr, stopNginx, err := startNginx(origin.Listener.Addr().String(), directive)
	if err != nil {
		origin.Close()
		return "", nil, err
	}
	return "http://" + addr, func() { stopNginx(); origin.Close() }, nil
}

// Both limits refuse with a 503, which is nginx's default.
const nginxConfig = `daemon off;
master_process off;
pid pid;
error_log stderr crit;
events { worker_connections 2048; }
http {
	access_log off;
	client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	limit_req_zone $server_port zone=rate:1m rate=1000r/s;
	limit_conn_zone $server_port zone=connections:1m;
	upstream origin { server %s; keepalive 200; }
	server {
		listen %s;
		location / { %s proxy_pass http://origin; proxy_http_version 1.1; proxy_set_header Connection ""; }
	}
}
`

func startNginx(origin, directive string) (addr string, stop func(), err error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	addr = free.Addr().String()
	free.Close()
	dir, err := os.MkdirTemp("", "capacity")
	if err != nil {
		return "", nil, err
	}
	nginx := exec.Command("nginx", "-e", "stderr", "-p", dir, "-c", "nginx.conf")
	nginx.Stderr = os.Stderr
	if err = os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, nginxConfig, origin, addr, directive), 0o600); err == nil {
		err = nginx.Start()
	}
	if err != nil {
		return "", nil, errors.Join(err, os.RemoveAll(dir))
	}
	stop = func() {
		_ = nginx.Process.Kill()
		_ = nginx.Wait()
		os.RemoveAll(dir)
	}
	if err := awaitListening(addr); err != nil {
		stop()
		return "", nil, err
	}
	return addr, stop, nil
}

func awaitListening(addr string) error {
	policy := retry.MustNew(retry.WithMaxElapsed(10*time.Second), retry.WithBackoff(retry.Constant(20*time.Millisecond)), retry.WithoutBudget())
	return retry.Do(context.Background(), func(context.Context) error {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}, policy)
}
