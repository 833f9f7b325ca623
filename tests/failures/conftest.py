import pytest

from tests.failures.rig import Rig


@pytest.fixture
def make_rig(kafka, redis_url, spawn):
    made = []

    def make(kafka=kafka, redis_url=redis_url, **options):
        made.append(Rig(kafka, redis_url, spawn, **options))
        return made[-1]

    yield make
    for rig in made:
        rig.client.close()


@pytest.fixture
def rig(make_rig):
    return make_rig()
