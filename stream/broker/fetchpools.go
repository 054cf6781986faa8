package broker

import (
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tipstream/tipstream/internal/recycle"
)

var (
	fetchedBytes = recycle.Slices[byte]{Least: 32 << 10}
	fetchPools   = []kgo.Pool{&recordPools{
		raw:     recycle.Slices[kmsg.Record]{Least: 64},
		decoded: recycle.Slices[kgo.Record]{Least: 64},
	}}
)

// recordPools gives franz-go its records. They come back if the caller of a fetch calls [kgo.Record.Recycle] on each.
type recordPools struct {
	raw     recycle.Slices[kmsg.Record]
	decoded recycle.Slices[kgo.Record]
}

func (p *recordPools) GetKRecords(n int) []kmsg.Record { return p.raw.Get(n) }
func (p *recordPools) PutKRecords(used []kmsg.Record)  { p.raw.Put(used) }
func (p *recordPools) GetRecords(n int) []kgo.Record   { return p.decoded.Get(n) }
func (p *recordPools) PutRecords(used []kgo.Record)    { p.decoded.Put(used) }

// FetchedBytes is the memory that the keys and values of a fetch's records lie in.
type FetchedBytes struct{ bytes []byte }

// Recycle lets a later fetch overwrite them. It need not be called.
func (b FetchedBytes) Recycle() { fetchedBytes.Put(b.bytes) }
