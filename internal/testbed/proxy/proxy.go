// Package proxy passes TCP connections on, until it is told to get in their way.
package proxy

import (
	"bytes"
	"context"
	"net"
	"sync/atomic"
	"time"
)

// State is how a proxy treats what is sent through it.
type State int32

// The states of a proxy.
const (
	Sound State = iota
	Slow
	// Cut swallows what is sent. When the cut is over, it breaks the connections that it took that from.
	Cut
)

// Proxy stands in front of one server.
type Proxy struct {
	listener net.Listener
	state    atomic.Int32
	trigger  atomic.Pointer[[]byte]
	lost     atomic.Int64
}

// New listens at an address, for a server at another.
func New(address, target string) (*Proxy, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener}
	go p.serve(target)
	return p, nil
}

// Addr returns where the proxy listens.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Set changes the proxy's state.
func (p *Proxy) Set(state State) { p.state.Store(int32(state)) }

// LoseReplies passes on each request that holds some text, and breaks the connection in place of the reply.
// So the server has done what the client cannot know of. With "", no more are lost.
func (p *Proxy) LoseReplies(to string) { p.trigger.Store(new([]byte(to))) }

// Lost returns how many replies have been lost in that way.
func (p *Proxy) Lost() int64 { return p.lost.Load() }

// Close stops listening, and ends any cut.
func (p *Proxy) Close() {
	p.Set(Sound)
	_ = p.listener.Close()
}

func (p *Proxy) serve(target string) {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		server, err := new(net.Dialer).DialContext(context.Background(), "tcp", target)
		if err != nil {
			_ = client.Close()
			continue
		}
		var doomed atomic.Bool
		go p.pass(client, server, func(request []byte) bool {
			if trigger := p.trigger.Load(); trigger != nil && len(*trigger) > 0 && bytes.Contains(request, *trigger) {
				doomed.Store(true)
			}
			return true
		})
		go p.pass(server, client, func([]byte) bool {
			if doomed.Load() {
				p.lost.Add(1)
			}
			return !doomed.Load()
		})
	}
}

// pass copies one direction of a connection, for as long as its data is admitted.
func (p *Proxy) pass(from, to net.Conn, admit func([]byte) bool) {
	defer from.Close()
	defer to.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		switch State(p.state.Load()) {
		case Slow:
			time.Sleep(200 * time.Millisecond)
		case Cut:
			for State(p.state.Load()) == Cut {
				time.Sleep(20 * time.Millisecond)
			}
			return
		}
		if err != nil || !admit(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
