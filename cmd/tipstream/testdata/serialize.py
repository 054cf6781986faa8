"""Sends records to Kafka with one of confluent-kafka's serializers.

    serialize.py KAFKA REGISTRY avro|protobuf|json < RECORDS

Each line of RECORDS is a JSON object with a topic, a schema and a value. For Protobuf, the schema is a message's
name, in the descriptor set schemas.pb.
"""

import json
import sys
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

Serialize = Callable[[dict[str, Any], SerializationContext], bytes | None]

kafka, url, encoding = sys.argv[1:]
registry = SchemaRegistryClient({"url": url, "basic.auth.user.info": "fleet:hunter2"})


def with_avro_types(value: dict[str, Any], _: SerializationContext) -> dict[str, Any]:
    types = {"started_at": datetime.fromisoformat, "fare_amount": Decimal, "tip_amount": Decimal}
    return {name: types[name](field) if name in types else field for name, field in value.items()}


@cache
def protobuf_pool() -> descriptor_pool.DescriptorPool:
    pool = descriptor_pool.Default()
    for file in descriptor_pb2.FileDescriptorSet.FromString(Path("schemas.pb").read_bytes()).file:
        pool.Add(file)
    return pool


@cache
def serializer_of(schema: str) -> Serialize:
    if encoding == "avro":
        return AvroSerializer(registry, schema, with_avro_types)
    if encoding == "json":
        return JSONSerializer(schema, registry)
    message = message_factory.GetMessageClass(protobuf_pool().FindMessageTypeByName(schema))
    serialize = ProtobufSerializer(message, registry)
    return lambda value, context: serialize(json_format.ParseDict(value, message()), context)


producer = Producer({"bootstrap.servers": kafka})
for line in sys.stdin:
    record = json.loads(line)
    context = SerializationContext(record["topic"], MessageField.VALUE)
    producer.produce(record["topic"], serializer_of(record["schema"])(record["value"], context))
sys.exit(producer.flush(60))
