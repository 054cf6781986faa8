# Kafka, NATS and two workers on one machine. Set TIPSTREAM_API_KEY, and then:
#   docker compose -f deploy/compose.yaml up
# The workers' dashboards are on ports 8080 and 8081.
# The brokers have no logins, so their ports are open on loopback alone.
#
# Workers of two releases cannot share a consumer group, so stop them all to upgrade. The volumes stay:
#   docker compose -f deploy/compose.yaml down --remove-orphans
#   docker compose -f deploy/compose.yaml up --build
#
# A worker that finds its surroundings changed exits with 1 at every start, and its log names what to
# give to --accept. Run "up" with that in TIPSTREAM_ACCEPT and, once the workers are ready, again without.
name: tipstream

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 10s
      retries: 12
    restart: unless-stopped

  nats:
    image: nats:2.15.3
    command: [--jetstream, --store_dir, /data]
    ports: ["127.0.0.1:4222:4222"]
    volumes: ["nats:/data"]
    restart: unless-stopped

  # Each worker is a service of its own, since replicas of one cannot each have a fixed port.
  worker-1: &worker
    build: { context: .., dockerfile: deploy/Dockerfile }
    environment:
      TIPSTREAM_KAFKA: kafka:19092
      TIPSTREAM_NATS: nats://nats:4222
      TIPSTREAM_SHARDS: "2"
      TIPSTREAM_API_KEY: ${TIPSTREAM_API_KEY:?choose a key of 16 characters or more}
      TIPSTREAM_ACCEPT: ${TIPSTREAM_ACCEPT:-}
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["lake:/data"]
    depends_on:
      kafka: { condition: service_healthy }
      nats: { condition: service_started }
    deploy:
      resources: { limits: { memory: 1g } }
    stop_grace_period: 1m
    restart: unless-stopped

  worker-2:
    <<: *worker
    ports: ["127.0.0.1:8081:8080"]

volumes:
  kafka:
  nats:
  lake:
