package stream

import "context"

// duty is work that comes with the ownership of a shard. It outlives a term, so that a
// rebalance neither waits for it nor makes it start again.
type duty struct {
	// run works until its context ends, and may then take a while to finish.
	run func(context.Context) error

	stop    context.CancelFunc // nil unless it is running
	stopped chan struct{}
	err     error // of the last run, once it has stopped
}

// set starts or stops the work, and does not wait.
func (d *duty) set(ctx context.Context, on bool) {
	switch {
	case on && d.stop == nil:
		ctx, d.stop = context.WithCancel(context.WithoutCancel(ctx))
		before, stopped := d.stopped, make(chan struct{})
		d.stopped = stopped
		go func() {
			defer close(stopped)
			if before != nil {
				<-before
			}
			d.err = d.run(ctx)
		}()
	case !on && d.stop != nil:
		d.stop()
		d.stop = nil
	}
}

// interrupt has the work begin to finish, so that several duties can do that at once.
func (d *duty) interrupt() {
	if d.stop != nil {
		d.stop()
	}
}

// finish stops the work, and waits for it. An error counts only if the duty was still this worker's.
func (d *duty) finish() error {
	if d.stopped == nil {
		return nil
	}
	if d.stop == nil {
		<-d.stopped
		return nil
	}
	d.stop()
	<-d.stopped
	return d.err
}
