"""Publish one ride, its tip and a correction: python publish.py [HOST:PORT] [NAME]."""

import json
import sys

from confluent_kafka import Producer

kafka = sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:9092"
name = sys.argv[2] if len(sys.argv) > 2 else "taxi"
key = {"medallion": "7A21", "hack_license": "D1", "pickup_datetime": "2025-01-15 18:30:00"}
trip = {**key, "dropoff_datetime": "2025-01-15 18:44:00", "trip_distance": 2.4}
fare = {**key, "fare_amount": 15.6, "surcharge": 2.5, "mta_tax": 0.5}
tip = {**key, "tip_amount": 3.0}
correction = {**key, "fare_amount": 17.0}

# With several shards, murmur2 puts a cab where other producers put it.
# Idempotence keeps a correction behind the fare that it corrects, also when a request is sent again.
producer = Producer(
    {"bootstrap.servers": kafka, "partitioner": "murmur2", "enable.idempotence": True, "message.timeout.ms": 10_000}
)
results: list[object] = []
for side, record in (("trips", trip), ("fares", fare), ("fares", tip), ("fares", correction)):
    topic = f"{name}.{side}"
    producer.produce(topic, json.dumps(record), key["medallion"], on_delivery=lambda error, _: results.append(error))
producer.flush()
if any(results):
    sys.exit(f"not published: {results}")
