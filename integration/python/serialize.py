"""Produces an order with Confluent's serializer, with its id in the prefix and in a header.

serialize.py FORMAT REGISTRY BROKER TOPIC
"""

import sys
from typing import Any

from confluent_kafka import Producer
from confluent_kafka.schema_registry import (
    SchemaRegistryClient,
    header_schema_id_serializer,
    prefix_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import Message

MONEY = """name: "shop/money.proto" package: "shop" syntax: "proto3"
message_type {name: "Money" field {name: "cents" number: 1 type: TYPE_INT64}}"""
ORDER = """name: "order.proto" package: "shop" syntax: "proto3" dependency: "shop/money.proto"
message_type {name: "Other"}
message_type {name: "Outer" nested_type {name: "Order"
  field {name: "id" number: 1 type: TYPE_STRING}
  field {name: "total" number: 2 type: TYPE_MESSAGE type_name: ".shop.Money"}}}"""
AVRO = """{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "string"},
  {"name": "total", "type": {"type": "record", "name": "Money", "fields": [{"name": "cents", "type": "long"}]}}]}"""


def order_class() -> type[Message]:
    pool = descriptor_pool.Default()
    for text in MONEY, ORDER:
        pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    order: type[Message] = message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Outer.Order"))
    return order


def main(kind: str, registry: str, broker: str, topic: str) -> None:
    client, producer, message = (
        SchemaRegistryClient({"url": registry}),
        Producer({"bootstrap.servers": broker}),
        order_class(),
    )
    for place, put_id in ("prefix", prefix_schema_id_serializer), ("header", header_schema_id_serializer):
        settings = {"schema.id.serializer": put_id, "subject.name.strategy.type": "TOPIC"}
        order: Any = {"id": place, "total": {"cents": 250}}
        serializer: Any
        if kind == "protobuf":
            serializer, order = ProtobufSerializer(message, client, conf=settings), message(**order)
        elif kind == "avro":
            serializer = AvroSerializer(client, AVRO, conf=settings)
        else:
            serializer = JSONSerializer('{"title": "Order", "type": "object"}', client, conf=settings)
        context = SerializationContext(topic, MessageField.VALUE, [])
        producer.produce(topic, serializer(order, context), headers=context.headers)
    producer.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
