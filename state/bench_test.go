package state

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// benchBatches make about 200 MB.
const benchBatches = 300

// BenchmarkSave uploads a whole store.
func BenchmarkSave(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		r := newRig(b, "")
		o := r.takeOver(r.newDir())
		for batch := range benchBatches {
			o.write(batch)
		}
		b.StartTimer()
		b.SetBytes(int64(o.save(someParts())))
	}
}

// BenchmarkOpenLocal is the part of a takeover that grows with the state.
func BenchmarkOpenLocal(b *testing.B) {
	r := newRig(b, "")
	o := r.takeOver(r.newDir())
	for batch := range benchBatches {
		o.write(batch)
	}
	o.save(someParts())
	o.rides.Close()
	checkpoint := r.kept()[0]
	for name, dir := range map[string]func() string{"empty-disk": r.newDir, "same-disk": o.rides.Dir} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(checkpoint.Bytes()))
			for b.Loop() {
				store, err := r.OpenLocal(b.Context(), dir(), checkpoint)
				require.NoError(b, err)
				store.Close()
			}
		})
	}
}
