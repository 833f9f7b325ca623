"""A matches-only side stays equal to its completed file while both sides come through Kafka."""

import asyncio

import orjson

from g2audit_stream.core.sides import OTHER, SIDES
from g2audit_stream.settings import Settings
from g2audit_stream.worker.service import running
from tests.core.test_matches_only import Model
from tests.core.test_properties import World
from tests.helpers import assert_exact, frame
from tests.servers import free_port, topics, wait_until


def test_with_both_forms_of_event_reviews_and_exports(kafka, audit, redis_url, tmp_path):
    world = World(102)
    world.versioned = 0
    names = {side: kafka.create_topic(partitions=1) for side in SIDES}
    models = {}
    for side in SIDES:
        loaded = world.entity_map()
        audit.load(side, frame(loaded), matches_only=True)
        models[side] = Model(loaded, matches_only=True)

    def send(side, event, number):
        message = {"key": b"key", "value": orjson.dumps(event), "partition": 0}
        topics.produce(kafka, names[side], [message])
        models[side].apply(event, number)

    def check():
        wait_until(lambda: len(audit.snapshot().stream.positions) == 2)
        for turn in range(3):
            for number in range(6 * turn, 6 * turn + 6):
                side = SIDES[turn % 2]
                send(side, world.event(whole=side == "newer"), number)
            audit.wait(30)
            assert audit.snapshot().stream.rejected == 0
            finding = next(audit.findings.all()).id
            review = audit.reviews.accept(finding, audit.findings.get(finding).fingerprint)
            audit.reviews.undo(review.id)
            assert_exact(audit, *(models[side].entities(models[OTHER[side]]) for side in SIDES))
            audit.export.entity_map(side, tmp_path / "side.csv")
            assert audit.verify_against(tmp_path / "side.csv", side=side).records == []

    async def serve():
        settings = Settings(
            audit=audit.store.audit,
            topic=names["newer"],
            prior_topic=names["prior"],
            redis=redis_url,
            kafka=kafka.address,
            port=free_port(),
        )
        async with running(settings):
            await asyncio.to_thread(check)

    asyncio.run(serve())
