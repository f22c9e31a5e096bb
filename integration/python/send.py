"""Sends events with the makers' own clients: send.py CLIENT ADDRESS [ARGUMENT]"""

import datetime as dt
import sys
import urllib.request
from collections.abc import Callable
from typing import Literal

from cloudevents.core.bindings import http, kafka
from cloudevents.core.v1.event import CloudEvent
from confluent_kafka import Producer
from segment.analytics import Client
from snowplow_tracker import Emitter, PageView, SelfDescribing, SelfDescribingJson, StructuredEvent, Tracker
from standardwebhooks import Webhook


def post(url: str, body: bytes, headers: dict[str, str]) -> None:
    with urllib.request.urlopen(urllib.request.Request(url, body, headers)):
        pass


def snowplow(url: str) -> None:
    ways: list[tuple[Literal["get", "post"], bool]] = [("post", True), ("post", False), ("get", True)]
    for method, encodes in ways:
        emitter = Emitter(url.removeprefix("http://"), protocol="http", method=method, batch_size=5)
        tracker = Tracker("server", emitter, app_id="shop", encode_base64=encodes)
        user = SelfDescribingJson("iglu:org.example/user/jsonschema/1-0-0", {"plan": "téam?>"})
        added = SelfDescribingJson("iglu:org.example/add_to_cart/jsonschema/1-0-0", {"qty": 2})
        tracker.track(PageView("https://example.org/?q=ü"))
        tracker.track(StructuredEvent("video", "play"))
        tracker.track(SelfDescribing(added, context=[user]))
        tracker.flush()


def segment(url: str, key: str) -> None:
    client = Client(key, host=url, gzip=True, max_retries=0, upload_interval=0.1)
    for _ in range(2):
        client.track("u1", "Order Completed", {"total": 12.5}, message_id="sent twice")
    client.identify("u1", {"plan": "team"})
    client.page("u1", name="Home")
    client.screen("u1", name="Home")
    client.group("u1", "g1")
    client.alias("u0", "u1")
    client.shutdown()


def paid(n: int, has_data: bool = True) -> CloudEvent:
    attributes = {"id": str(n), "specversion": "1.0", "type": "paid", "source": "/shop", "subject": "é 100%"}
    return CloudEvent(attributes | {"datacontenttype": "application/json"}, {"n": n} if has_data else None)


def cloudevents_http(url: str) -> None:
    for message in http.to_binary_event(paid(1)), http.to_structured_event(paid(2)):
        post(url, message.body, message.headers)


def cloudevents_kafka(broker: str, topic: str) -> None:
    producer = Producer({"bootstrap.servers": broker})
    for m in kafka.to_binary_event(paid(1)), kafka.to_structured_event(paid(2)), kafka.to_binary_event(paid(3, False)):
        producer.produce(topic, m.value or None, m.key, headers=list(m.headers.items()))
    producer.flush()


def webhook(url: str, secret: str) -> None:
    body, now = '{"id":1}', dt.datetime.now(dt.UTC)
    for prefix in "webhook", "svix":
        headers = {
            "id": "m1",
            "timestamp": str(int(now.timestamp())),
            "signature": Webhook(secret).sign("m1", now, body),
        }
        post(url, body.encode(), {f"{prefix}-{name}": value for name, value in headers.items()})


if __name__ == "__main__":
    clients: list[Callable[..., None]] = [snowplow, segment, cloudevents_http, cloudevents_kafka, webhook]
    {client.__name__: client for client in clients}[sys.argv[1]](*sys.argv[2:])
