"""Moments are integer milliseconds since the epoch inside, and ISO 8601 in UTC outside."""

import re
import time
from datetime import UTC, datetime

from g2audit_stream.errors import BadInput

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def now() -> int:
    return time.time_ns() // 1_000_000


def iso(moment: int) -> str:
    text = datetime.fromtimestamp(moment / 1000, UTC).isoformat(timespec="milliseconds")
    return text.replace("+00:00", "Z")


def parse_time(value: str | datetime) -> int:
    """A zone is required: a guess that is hours out would silently skip events."""
    if value == "now":
        return now()
    try:
        moment = datetime.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        raise BadInput(f"{value!r} is not a time: write it as 2027-01-02T09:30:00Z") from None
    if moment.tzinfo is None:
        raise BadInput(f"the time {value} has no zone: end it with Z or an offset such as +08:00")
    return round(moment.timestamp() * 1000)


def parse_duration(text: str) -> float:
    """Seconds, from text such as `90s`, `5m`, `1h30m` or `30d`."""
    part = r"(\d+(?:\.\d+)?)([smhd])"
    if not re.fullmatch(f"(?:{part})+", text):
        raise BadInput(f"{text!r} is not a duration: write it as 30s, 5m, 2h or 7d")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, text))
