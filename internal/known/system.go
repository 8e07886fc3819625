package known

import (
	"crypto/tls"
	"crypto/x509"
	"io/fs"
	"net"
	"net/url"
	"os"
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
			return Fact{Class: Permanent, NoEffect: true, Unresolved: true, notes: oneRoute}
		}
		return transient
	case *url.Error:
		if e.Op == "parse" {
			return rejected
		}
		if ProxyRefused(e.Err) {
			return unreachable.atBest(byName)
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

type timeouter interface{ Timeout() bool }

func timeout(e timeouter) Fact {
	if e.Timeout() {
		return broken
	}
	return Fact{}
}

func netOp(e *net.OpError) Fact {
	switch {
	case e.Op == "remote error", e.Op == "local error":
		return tlsAlert(e.Err.Error())
	case e.Op == "dial" && os.IsNotExist(e.Err): // the Unix socket of a server that is restarting, not a missing file
		return transient
	case e.Op == "socks connect" && TextOnly(e.Err) && socksRefusal(e.Err.Error()):
		return unreachable
	case e.Op == "dial", e.Op == "proxyconnect", e.Op == "socks connect":
		// It is a refusal if its cause is. A connection that is refused is none: the
		// client may have sent the request before, to a server that then died.
		return Fact{Class: Transient, Sign: Broken, NoEffect: true, rank: vague}
	}
	return broken
}

// tlsAlert classifies an alert by its text, since over TCP its type is not exported.
func tlsAlert(text string) Fact {
	switch strings.TrimPrefix(text, "tls: ") {
	case "bad record MAC", "internal error":
		return transient
	case "unexpected message", "record overflow", "error decoding message", "no renegotiation": // not only in a handshake
		return unreachable.unproven()
	}
	return unreachable
}

// socksRefusal reports whether a SOCKS proxy turned down the client or its
// request, rather than failed to reach the server.
func socksRefusal(text string) bool {
	return containsAny(text, "authentication", "username/password", "not allowed by ruleset", "not supported", "protocol version")
}

func errno(e syscall.Errno) Fact {
	switch e {
	case syscall.ECONNREFUSED, syscall.ECONNRESET, syscall.ECONNABORTED, syscall.EPIPE, syscall.ENETRESET,
		syscall.ENETDOWN, syscall.ENETUNREACH, syscall.EHOSTDOWN, syscall.EHOSTUNREACH:
		return broken
	case syscall.EISDIR, syscall.ENOTDIR, syscall.ENAMETOOLONG, syscall.ELOOP, syscall.EROFS:
		return rejected.atBest(byName)
	}
	switch {
	case e.Is(fs.ErrNotExist), e.Is(fs.ErrExist), e.Is(fs.ErrPermission):
		return rejected.atBest(byName)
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
