package broker

import (
	"net"
	"slices"
	"strings"
	"time"
)

// Timeouts names a set of the times that a client allows Kafka.
type Timeouts string

// The sets of timeouts. The zero value goes by the brokers' addresses.
const (
	UsualTimeouts    Timeouts = "usual"
	EventHubTimeouts Timeouts = "event-hubs"
)

type kafkaTimeouts struct {
	// dial covers connecting and logging in.
	dial time.Duration
	// request is how long an answer may take. kafka-go tells the broker half of it.
	request time.Duration
	// idle is how long an unused connection is kept.
	idle time.Duration
	// metadata is the most that the partitions' leaders go unchecked, and also how long that check may take.
	metadata time.Duration
	// session bounds a takeover after a crash, and heartbeat one after a stop.
	session, heartbeat time.Duration
	// rebalance is how long the group waits for a worker to finish a term.
	rebalance time.Duration
}

var usualTimeouts = kafkaTimeouts{
	dial:      dialTimeout,
	request:   requestTimeout,
	idle:      30 * time.Second,
	metadata:  2 * time.Second,
	session:   8 * time.Second,
	heartbeat: 500 * time.Millisecond,
	rebalance: 30 * time.Second,
}

// eventHubTimeouts follow Azure's "Recommended configurations for Apache Kafka clients". Event Hubs gives a
// request at least 20 s whatever it is told, and drops a connection that is idle for 240 s.
var eventHubTimeouts = kafkaTimeouts{
	dial:      20 * time.Second,
	request:   60 * time.Second,
	idle:      180 * time.Second,
	metadata:  30 * time.Second,
	session:   30 * time.Second,
	heartbeat: 3 * time.Second,
	rebalance: 60 * time.Second,
}

// eventHubDomains are those of Azure's public, American government and Chinese clouds.
var eventHubDomains = []string{
	".servicebus.windows.net", ".servicebus.usgovcloudapi.net", ".servicebus.chinacloudapi.cn",
}

func (c Config) kafkaTimeouts() kafkaTimeouts {
	if c.KafkaTimeouts == EventHubTimeouts || c.KafkaTimeouts == "" && slices.ContainsFunc(c.Kafka, isEventHub) {
		return eventHubTimeouts
	}
	return usualTimeouts
}

func isEventHub(address string) bool {
	host, _, _ := net.SplitHostPort(strings.ToLower(address))
	return slices.ContainsFunc(eventHubDomains, func(domain string) bool { return strings.HasSuffix(host, domain) })
}
