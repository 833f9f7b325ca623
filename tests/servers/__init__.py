"""Real servers on loopback, for tests, benchmarks and the demo."""

import os
import random
import socket
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
HOST = "127.0.0.1"

# So that the product, and every child process, finds what `make tools` fetched.
os.environ["PATH"] = f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}"

_reservations = []


def free_port():
    """A TCP port that stays ours while this process lives, also across a server's restart.

    It is below the range that the kernel hands to outgoing connections. Holding the UDP port of
    the same number tells other test processes that it is taken.
    """
    while True:
        address = (HOST, random.SystemRandom().randrange(15_000, 32_000))
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind(address)
            with socket.socket() as probe:
                probe.bind(address)
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            return address[1]


def wait_until(predicate, timeout=30, *, interval=0.05, ignoring=()):
    """The first true value of `predicate()`. Errors of the types `ignoring` count as false."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            last = predicate()
            if last:
                return last
        except ignoring as error:
            last = error
        if time.monotonic() > deadline:
            raise TimeoutError(f"{predicate.__qualname__} still gave {last!r} after {timeout} s")
        time.sleep(interval)
