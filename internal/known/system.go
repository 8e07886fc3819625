package known

import (
	"crypto/tls"
	"crypto/x509"
	"io/fs"
	"net"
	"net/url"
	"os"
	"reflect"
	"runtime"
	"strings"
	"syscall"
)

// systemPackages are those whose errors bySystemType reads.
var systemPackages = []string{"net", "net/url", "io/fs", "os", "syscall", "crypto/tls", "crypto/x509"}

// bySystemType recognises network, TLS and file errors. It asks neither for
// net.Error, which a missing file satisfies, nor for Temporary, which is false
// for a refused connection.
func bySystemType(err error) Fact {
	switch e := err.(type) {
	case *net.OpError:
		return netOp(e)
	case *net.DNSError:
		if e.IsNotFound {
			return Fact{Class: Permanent, Unresolved: true, notes: oneRoute}
		}
		return transient
	case *url.Error:
		if e.Op == "parse" {
			return permanent
		}
	case syscall.Errno:
		return errno(e)
	case *net.AddrError, *net.ParseError, net.UnknownNetworkError, net.InvalidAddrError,
		*tls.CertificateVerificationError, tls.RecordHeaderError,
		x509.UnknownAuthorityError, x509.HostnameError, x509.CertificateInvalidError, x509.SystemRootsError:
		return unreachable
	case *fs.PathError, *os.SyscallError: // their Timeout is that of the error within
	case timeouter:
		return timeout(e)
	}
	return Fact{}
}

func netOp(e *net.OpError) Fact {
	f := broken
	switch e.Op {
	case "remote error", "local error":
		// A TLS alert is a number, whose type is not exported.
		const badRecordMAC, internalError = 20, 80
		if alert := intOf(reflect.ValueOf(e.Err)); alert == badRecordMAC || alert == internalError {
			return transient
		}
		return unreachable
	case "dial":
		if os.IsNotExist(e.Err) { // the Unix socket of a server that is restarting, not a missing file
			return transient
		}
		f.Doubtful = false
	case "proxyconnect":
		f.Doubtful = false
	case "socks connect":
		if TextOnly(e.Err) && socksRefusal(e.Err.Error()) {
			return unreachable
		}
		f.Doubtful = false
	}
	return f
}

// socksRefusal reports whether a SOCKS proxy turned down the client or its
// request, rather than failed to reach the server.
func socksRefusal(text string) bool {
	for _, words := range [...]string{"authentication", "username/password", "not allowed by ruleset", "not supported", "protocol version"} {
		if strings.Contains(text, words) {
			return true
		}
	}
	return false
}

func errno(e syscall.Errno) Fact {
	switch e {
	case syscall.ECONNREFUSED, syscall.ECONNRESET, syscall.ECONNABORTED, syscall.EPIPE, syscall.ENETRESET,
		syscall.ENETDOWN, syscall.ENETUNREACH, syscall.EHOSTDOWN, syscall.EHOSTUNREACH:
		return broken
	case syscall.EISDIR, syscall.ENOTDIR, syscall.ENAMETOOLONG, syscall.ELOOP, syscall.EROFS:
		return permanent.atBest(byName)
	}
	switch {
	case e.Is(fs.ErrNotExist), e.Is(fs.ErrExist), e.Is(fs.ErrPermission):
		return permanent.atBest(byName)
	case e.Timeout(), runtime.GOOS == "windows" && windowsNetwork(e):
		return broken
	}
	return Fact{}
}

// windowsNetwork reports whether e is a Winsock or Win32 network failure. On
// Windows, syscall.ECONNRESET and its kin are numbers that no call returns.
func windowsNetwork(e syscall.Errno) bool {
	switch e {
	case 64, 121, 1225, 1231, 1232, 1236, 10050, 10051, 10052, 10053, 10054, 10060, 10061, 10064, 10065:
		return true
	}
	return false
}
