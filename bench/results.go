package main

import "fmt"

// drained is one contender's run through a backlog.
type drained struct {
	ridesASecond           float64
	micros                 cpuCosts
	peakMB, secondsToFirst float64
	// storedBytes is the mean size of a message in the stream, with its subject and headers. Hourly rows count too.
	storedBytes float64
}

func (d drained) ridesACPUSecond() float64 { return 1e6 / d.micros.contender }

func medians(runs []drained) drained {
	return drained{
		ridesASecond: median(runs, func(d drained) float64 { return d.ridesASecond }),
		micros: cpuCosts{
			contender: median(runs, func(d drained) float64 { return d.micros.contender }),
			nats:      median(runs, func(d drained) float64 { return d.micros.nats }),
			kafka:     median(runs, func(d drained) float64 { return d.micros.kafka }),
		},
		peakMB:         median(runs, func(d drained) float64 { return d.peakMB }),
		secondsToFirst: median(runs, func(d drained) float64 { return d.secondsToFirst }),
		storedBytes:    median(runs, func(d drained) float64 { return d.storedBytes }),
	}
}

// result is a contender, and the medians of its runs.
type result struct {
	contender
	drained
}

func printResults(results []result) {
	printHeader("contender", "rides a second", "rides a CPU-second", "its µs a ride", "nats-server's", "Kafka's",
		"peak MB", "seconds to first", "stored bytes a message",
		"rides a second against the first", "rides a CPU-second against the first")
	first := results[0]
	for _, r := range results {
		fmt.Printf("| %s | %.0f | %.0f | %.1f | %.1f | %.1f | %.0f | %.2f | %.0f | %.2f | %.2f |\n",
			r.label(), r.ridesASecond, r.ridesACPUSecond(), r.micros.contender, r.micros.nats, r.micros.kafka,
			r.peakMB, r.secondsToFirst, r.storedBytes,
			r.ridesASecond/first.ridesASecond, r.ridesACPUSecond()/first.ridesACPUSecond())
	}
}

// printRatios compares tipstream with those that published the same form of the message.
func printRatios(results []result) {
	fmt.Println()
	printHeader("contender", "rides a CPU-second, against the better peer", "rides a second, against the faster peer",
		"rides a second, of the pass-through", "peak MB")
	for _, own := range results {
		if own.name != ours {
			continue
		}
		var peerRate, peerCPURate, limit float64
		for _, other := range results {
			switch {
			case other.omitNulls != own.omitNulls:
			case other.peer:
				peerRate = max(peerRate, other.ridesASecond)
				peerCPURate = max(peerCPURate, other.ridesACPUSecond())
			case other.name == passThrough:
				limit = other.ridesASecond
			}
		}
		fmt.Printf("| %s | %s | %s | %s | %.0f |\n", own.label(), ratio(own.ridesACPUSecond(), peerCPURate),
			ratio(own.ridesASecond, peerRate), ratio(own.ridesASecond, limit), own.peakMB)
	}
}

// ratio is empty if the other took no part.
func ratio(own, other float64) string {
	if other == 0 {
		return ""
	}
	return fmt.Sprintf("%.2f", own/other)
}
