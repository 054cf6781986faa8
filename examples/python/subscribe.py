"""Print each ride as it is predicted, settled and revised: python subscribe.py [URL] [NAME]."""

import asyncio
import json
import sys

import nats


async def main(url: str = "nats://127.0.0.1:4222", name: str = "taxi") -> None:
    async with await nats.connect(url) as connection:
        # An ordered consumer starts at the first message and misses none. The pattern matches every subject of rides.
        subscription = await connection.jetstream().subscribe(f"{name}.*.*", ordered_consumer=True)
        async for message in subscription.messages:
            ride = json.loads(message.data)
            feed = message.subject.split(".")[1]
            amounts = f"fare ${ride['fare_amount']:.2f}, predicted tip ${ride['predicted_tip']:.2f}"
            cab = ride.get("medallion")  # It may be null, and then --omit-nulls leaves it out.
            print(f"{feed}: {cab!r} at {ride['pickup_datetime']}: {amounts}", flush=True)


asyncio.run(main(*sys.argv[1:]))
