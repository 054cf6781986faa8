package ingest

import "iter"

// ahead yields what rows does, but runs it on another goroutine, a few hundred rows
// in front. That goroutine has ended when the loop does.
func ahead[T any](rows iter.Seq2[*T, error]) iter.Seq2[*T, error] {
	type entry struct {
		row T
		err error
	}
	const batches, size = 4, 256
	return func(yield func(*T, error) bool) {
		full, empty, stop := make(chan []entry, batches), make(chan []entry, batches), make(chan struct{})
		for range batches - 1 {
			empty <- nil
		}
		go func() {
			defer close(full)
			var batch []entry
			for row, err := range rows {
				if err != nil {
					batch = append(batch, entry{err: err})
				} else {
					batch = append(batch, entry{row: *row})
				}
				if len(batch) == size {
					full <- batch
					select {
					case batch = <-empty:
					case <-stop:
						return
					}
				}
			}
			full <- batch
		}()
		defer func() {
			close(stop)
			for range full { // It only waits for the end.
			}
		}()
		for batch := range full {
			for i := range batch {
				if !yield(&batch[i].row, batch[i].err) {
					return
				}
			}
			empty <- batch[:0]
		}
	}
}
