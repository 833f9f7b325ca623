"""Answers that are sent as they were built."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

import orjson
from fastapi import Response

P = ParamSpec("P")


def as_json(route: Callable[P, object]) -> Callable[P, Response]:
    """FastAPI would check the result in a second thread. The schema still comes from `route`."""

    @wraps(route)
    def answer(*args: P.args, **kwargs: P.kwargs) -> Response:
        return Response(orjson.dumps(route(*args, **kwargs)), media_type="application/json")

    return answer
