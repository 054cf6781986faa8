package main

import "time"

// cpuTimes are the processor time that the three processes of a trial have used.
type cpuTimes struct{ contender, nats, kafka time.Duration }

// cpuCosts are their microseconds a ride.
type cpuCosts struct{ contender, nats, kafka float64 }

func (b *bench) cpuSoFar(t *trial) cpuTimes {
	return cpuTimes{cpuSoFar(t.cmd.Process.Pid), cpuSoFar(b.natsPID), cpuSoFar(b.kafkaPID)}
}

func (now cpuTimes) microsARide(before cpuTimes, rides float64) cpuCosts {
	each := func(used time.Duration) float64 { return float64(used.Microseconds()) / rides }
	return cpuCosts{each(now.contender - before.contender), each(now.nats - before.nats), each(now.kafka - before.kafka)}
}
