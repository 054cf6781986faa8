package broker

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// exchange sends one of franz-go's requests to any broker, on kafka-go's connections.
func (k *Kafka) exchange(ctx context.Context, request kmsg.Request, response kmsg.Response) error {
	response.SetVersion(request.GetVersion())
	_, err := k.transport.RoundTrip(ctx, k.client.Addr, &rawExchange{request, response})
	return err
}

// exchangeWithCoordinator is like exchange, for a request about the pipeline's consumer group.
func (k *Kafka) exchangeWithCoordinator(ctx context.Context, request kmsg.Request, response kmsg.Response) error {
	response.SetVersion(request.GetVersion())
	_, err := k.transport.RoundTrip(ctx, k.client.Addr, &groupExchange{rawExchange{request, response}, k.Name})
	return err
}

// groupExchange has the method by which kafka-go routes a request to a group's coordinator.
type groupExchange struct {
	rawExchange
	group string
}

func (e *groupExchange) Group() string { return e.group }

type rawExchange struct {
	request  kmsg.Request
	response kmsg.Response
}

func (e *rawExchange) ApiKey() protocol.ApiKey { //nolint:revive // kafka-go's spelling
	return protocol.ApiKey(e.request.Key())
}

func (*rawExchange) Required(map[protocol.ApiKey]int16) bool { return true }

func (e *rawExchange) RawExchange(conn io.ReadWriter) (protocol.Message, error) {
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID("tipstream"))
	if _, err := conn.Write(formatter.AppendRequest(nil, e.request, 0)); err != nil {
		return nil, err
	}
	header := make([]byte, 8) // the size of the rest, then the correlation id
	if e.response.IsFlexible() {
		header = append(header, 0) // and a count of tags, of which a header has none
	}
	if _, err := io.ReadFull(conn, header); err != nil {
		return nil, err
	}
	size := int(int32(binary.BigEndian.Uint32(header))) - (len(header) - 4)
	if size < 0 {
		return nil, fmt.Errorf("the broker announced an answer of %d bytes", size)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(conn, body); err != nil {
		return nil, err
	}
	return e, e.response.ReadFrom(body)
}
