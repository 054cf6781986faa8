#!/usr/bin/env bash
# Installs Apache Kafka and nats-server, and runs them on loopback.
# It needs Java 17 or later, Maven and Go.
#
#   deploy/brokers.sh install | start | stop | kill
#
# BROKERS       which to act on    (default "nats kafka")
# BROKERS_HOME  the programs       (default ~/.cache/tipstream/brokers)
# BROKERS_DATA  the data and logs  (default $BROKERS_HOME/data)
# KAFKA_PORT    default 9092; the controller takes the next one
# KAFKA_ADVERTISED_PORT  the one that clients are sent to, if a proxy is in front
# KAFKA_SETTINGS         lines to add to its properties, or to overrule them
# NATS_PORT     default 4222
set -euo pipefail

kafka_version=4.4.0
nats_version=v2.15.3

home=${BROKERS_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/tipstream/brokers}
data=${BROKERS_DATA:-$home/data}
brokers=${BROKERS:-nats kafka}
kafka_port=${KAFKA_PORT:-9092}
nats_port=${NATS_PORT:-4222}
jars=$home/kafka-$kafka_version
nats=$home/nats-$nats_version/nats-server

fail() {
	echo "$0: $*" >&2
	exit 1
}

install() {
	for tool in java mvn go; do
		command -v "$tool" >/dev/null || fail "$tool is not installed"
	done
	if [[ ! -d $jars ]]; then
		mkdir -p "$jars.new"
		cat >"$jars.new/pom.xml" <<-POM
			<project>
			  <modelVersion>4.0.0</modelVersion>
			  <groupId>tipstream</groupId><artifactId>kafka</artifactId><version>1</version>
			  <dependencies>
			    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>$kafka_version</version></dependency>
			    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
			  </dependencies>
			</project>
		POM
		mvn --batch-mode --quiet --file "$jars.new/pom.xml" -DoutputDirectory=. \
			org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies >&2
		mv "$jars.new" "$jars"
	fi
	[[ -x $nats ]] || GOBIN=$(dirname "$nats") go install "github.com/nats-io/nats-server/v2@$nats_version"
}

listening() { (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# running succeeds if the process in NAME.pid is still the one that we started.
running() {
	[[ -f $data/$1.pid ]] && ps -ww -o args= -p "$(<"$data/$1.pid")" | grep -F -- "$data" >/dev/null
}

# launch NAME PORT COMMAND... returns when the port answers.
launch() {
	local name=$1 port=$2
	shift 2
	running "$name" && return
	listening "$port" && fail "port $port is in use: stop what uses it, or set KAFKA_PORT and NATS_PORT"
	nohup "$@" >>"$data/$name.log" 2>&1 </dev/null &
	echo $! >"$data/$name.pid"
	for _ in {1..600}; do
		listening "$port" && return
		kill -0 $! 2>/dev/null || break
		sleep 0.2
	done
	fail "$name did not start: see $data/$name.log"
}

start() {
	install
	mkdir -p "$data"
	cat >"$data/kafka.properties" <<-PROPERTIES
		process.roles=broker,controller
		node.id=1
		listeners=PLAINTEXT://127.0.0.1:$kafka_port,CONTROLLER://127.0.0.1:$((kafka_port + 1))
		advertised.listeners=PLAINTEXT://127.0.0.1:${KAFKA_ADVERTISED_PORT:-$kafka_port}
		controller.listener.names=CONTROLLER
		controller.quorum.voters=1@127.0.0.1:$((kafka_port + 1))
		log.dirs=$data/kafka
		group.initial.rebalance.delay.ms=0
		offsets.topic.num.partitions=4
		offsets.topic.replication.factor=1
		transaction.state.log.num.partitions=4
		transaction.state.log.replication.factor=1
		transaction.state.log.min.isr=1
		broker.session.timeout.ms=3000
		broker.heartbeat.interval.ms=500
		${KAFKA_SETTINGS:-}
	PROPERTIES
	local java=(java -Xmx1g -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$jars/*")
	[[ -f $data/kafka/meta.properties ]] ||
		"${java[@]}" kafka.tools.StorageTool format --cluster-id tipstream-local-kafkaA --config "$data/kafka.properties" >>"$data/kafka.log" 2>&1 ||
		fail "Kafka's storage could not be formatted: see $data/kafka.log"
	[[ $brokers != *nats* ]] || launch nats "$nats_port" "$nats" --addr 127.0.0.1 --port "$nats_port" --jetstream --store_dir "$data/nats"
	[[ $brokers != *kafka* ]] || launch kafka "$kafka_port" "${java[@]}" kafka.Kafka "$data/kafka.properties"
	echo "--kafka 127.0.0.1:$kafka_port --nats nats://127.0.0.1:$nats_port"
}

# stop SIGNAL returns when the ports are free, which is a little after the processes end.
stop() {
	local name port
	for name in kafka nats; do
		[[ $brokers == *$name* ]] || continue
		running "$name" || continue
		port=${name}_port
		kill "-$1" "$(<"$data/$name.pid")"
		for _ in {1..150}; do
			running "$name" || listening "${!port}" || break
			sleep 0.2
		done
		running "$name" && kill -9 "$(<"$data/$name.pid")"
		rm -f "$data/$name.pid"
	done
}

case ${1:-} in
install)
	install
	echo "$nats"
	;;
start) start ;;
stop) stop TERM ;;
kill) stop KILL ;;
*)
	echo "usage: $0 install | start | stop | kill" >&2
	exit 2
	;;
esac
