package controlplane

import (
	"errors"
	"runtime"
	"strconv"
	"syscall"
)

// A port is a loopback port that the system hands to nobody else, even while the API server is down.
//
// On Linux, a socket that is bound but not listening holds it, and the server binds beside that socket.
// macOS forbids this, but hands out ports in sequence, so one that was just closed is the last to be reused.
type port struct {
	number int
	socket int
}

const noSocket = -1

func reservePort() (*port, error) {
	syscall.ForkLock.RLock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(socket)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	p := &port{socket: socket}
	if err := p.bind(); err != nil {
		return nil, errors.Join(err, p.release())
	}
	if runtime.GOOS != "linux" {
		return p, p.release()
	}
	return p, nil
}

// ReserveAddress returns a loopback address for another program to listen on, which stays the
// caller's until it is released.
func ReserveAddress() (address string, release func() error, err error) {
	p, err := reservePort()
	if err != nil {
		return "", nil, err
	}
	return "127.0.0.1:" + strconv.Itoa(p.number), p.release, nil
}

func (p *port) bind() error {
	if err := syscall.Bind(p.socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return err
	}
	address, err := syscall.Getsockname(p.socket)
	if err != nil {
		return err
	}
	p.number = address.(*syscall.SockaddrInet4).Port
	return syscall.SetsockoptInt(p.socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
}

func (p *port) release() error {
	if p == nil || p.socket == noSocket {
		return nil
	}
	socket := p.socket
	p.socket = noSocket
	return syscall.Close(socket)
}
