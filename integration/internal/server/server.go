//go:build unix

// Package server runs throwaway database servers on loopback. A server and its
// folder do not outlive the process that started it, however that ends.
package server

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// Both scripts wait for the end of a pipe, which comes even if this process is
// killed and runs no clean-up.
const (
	// keeper runs a server, and sends it the signal that it reads, or else its $1.
	keeper = `last=$1; shift; exec 4<&0
"$@" & server=$!
(read -r signal <&4; kill -s "${signal:-$last}" $server) & watcher=$!
wait $server; kill $watcher`
	// janitor removes a folder once nothing that uses it is running.
	janitor = `read -r _; rm -rf "$1"`
)

const startTimeout = time.Minute

// A Server is a running server. Its methods must not be called concurrently.
type Server struct {
	// Addr is the host and port, which stay the same across restarts.
	Addr string
	// Dir is the server's temporary folder.
	Dir string

	port    string
	owner   *syscall.Credential // nil unless this process is root, which the servers refuse to be
	lease   *os.File            // held open by this process and by all that it starts in Dir
	janitor *exec.Cmd

	argv    []string
	crash   string       // the signal that ends the server at once
	ready   func() error // nil once the server answers
	signals io.WriteCloser
	exited  chan struct{}
}

// launch makes a folder, has prepare fill it and set the command, and starts that.
func launch(prepare func(*Server) error) (*Server, error) {
	s := new(Server)
	for _, step := range []func(*Server) error{(*Server).makeDir, (*Server).pickPort, prepare, (*Server).Start} {
		if err := step(s); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

func (s *Server) makeDir() (err error) {
	if s.Dir, err = os.MkdirTemp("", "retry-server-"); err != nil {
		return err
	}
	end, lease, err := os.Pipe()
	if err != nil {
		return err
	}
	defer end.Close()
	s.lease, s.janitor = lease, exec.Command("sh", "-c", janitor, "sh", s.Dir)
	s.janitor.Stdin, s.janitor.SysProcAttr = end, &syscall.SysProcAttr{Setpgid: true}
	if err := s.janitor.Start(); err != nil || os.Geteuid() != 0 {
		return err
	}

	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return errors.Join(uidErr, gidErr, os.Chown(s.Dir, uid, gid))
}

// pickPort stays below the ephemeral range, so that no outgoing connection takes
// the port while the server is down.
func (s *Server) pickPort() (err error) {
	for range 100 {
		s.port = strconv.Itoa(10000 + rand.N(20000))
		s.Addr = net.JoinHostPort("127.0.0.1", s.port)
		var l net.Listener
		if l, err = net.Listen("tcp", s.Addr); err == nil {
			return l.Close()
		}
	}
	return err
}

// command returns a command in a process group of its own, out of the reach of
// a Ctrl-C that would end the keeper before it has stopped its server.
func (s *Server) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.ExtraFiles = s.Dir, []*os.File{s.lease}
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "TMPDIR=" + s.Dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner, Setpgid: true}
	return cmd
}

func (s *Server) run(name string, args ...string) error {
	if out, err := s.command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, out)
	}
	return nil
}

// Start starts a server that was stopped, and waits until it answers.
func (s *Server) Start() error {
	log, err := os.Create(filepath.Join(s.Dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := s.command("sh", append([]string{"-c", keeper, "sh", s.crash}, s.argv...)...)
	cmd.Stdout, cmd.Stderr = log, log
	if s.signals, err = cmd.StdinPipe(); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.exited = exited
	go func() {
		_ = cmd.Wait() // the log says why
		close(exited)
	}()

	if err := s.await(); err != nil {
		out, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%s did not start: %w\n%s", s.argv[0], err, out)
	}
	return nil
}

func (s *Server) await() error {
	for timeout := time.After(startTimeout); ; {
		err := s.ready()
		if err == nil {
			return nil
		}
		select {
		case <-s.exited:
			return err
		case <-timeout:
			return err
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Stop sends the server a signal, such as "TERM", and waits until it has ended.
func (s *Server) Stop(signal string) {
	if s.exited != nil {
		_, _ = fmt.Fprintln(s.signals, signal) // fails if it has ended already
		<-s.exited
	}
}

// Crash ends the server without a shutdown, so that it must recover at its start.
func (s *Server) Crash() { s.Stop(s.crash) }

// Close ends the server and removes its folder.
func (s *Server) Close() error {
	if s.Crash(); s.lease == nil {
		return nil
	}
	return errors.Join(s.lease.Close(), s.janitor.Wait())
}
