"""Hold a server to a memory limit that counts its files' page cache, as a container's limit does.

A cgroup would need privileges. This asks the kernel to drop random parts of those files instead.
"""

import ctypes
import mmap
import os
import random
import re
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

_PIECE = 2**21
_SECONDS = 0.1
# Shares of the limit. The last few are for what is read or written while pages are dropped.
_LOW, _HIGH = 0.88, 0.96
_libc = ctypes.CDLL(None)


@dataclass
class Peaks:
    """Bytes. The last two are the highest that were seen, before anything was dropped."""

    resident: int = 0
    with_cache: int = 0
    disk: int = 0


def _cached(path):
    """The bytes of each piece of a file that are in the page cache."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        size, address = len(mapped), np.frombuffer(mapped, np.uint8).ctypes.data
        pages = np.zeros(-(-size // _PIECE) * _PIECE // mmap.PAGESIZE, np.uint8)
        if _libc.mincore(ctypes.c_void_p(address), ctypes.c_size_t(size), pages.ctypes):
            raise SystemExit("mincore failed, so the page cache cannot be measured")
    return (pages & 1).reshape(-1, _PIECE // mmap.PAGESIZE).sum(axis=1) * mmap.PAGESIZE


def _of_process(pid):
    """Its resident bytes, their peak, and all the bytes that it has put in the page cache."""
    text = "".join(Path(f"/proc/{pid}/{name}").read_text() for name in ("status", "io"))
    found = {name: int(value) for name, value in re.findall(r"(?m)^(\w+):\s*(\d+)", text)}
    return 1024 * found["VmRSS"], 1024 * found["VmHWM"], found["read_bytes"] + found["write_bytes"]


def _hold(pid, folder, limit, peaks):
    """Returns the bytes left in the page cache, less all that the process has put there."""
    resident, _, added = _of_process(pid)
    pieces, disk = [], 0
    for path in folder.iterdir():
        with suppress(OSError, ValueError):  # it is gone, or empty
            disk += path.stat().st_size
            pieces += [(path, at, int(size)) for at, size in enumerate(_cached(path)) if size]
    used = resident + sum(size for *_, size in pieces)
    peaks.with_cache, peaks.disk = max(peaks.with_cache, used), max(peaks.disk, disk)
    # Logs are never read, so they go first, as they would from the kernel's own lists.
    pieces.sort(key=lambda piece: (piece[0].suffix != ".log", random.random()))
    for path, at, size in pieces:
        if used <= limit * _LOW:
            break
        with suppress(OSError), path.open("rb") as file:
            os.posix_fadvise(file.fileno(), at * _PIECE, _PIECE, os.POSIX_FADV_DONTNEED)
        used -= size
    return used - resident - added


@contextmanager
def held(pid, folder, limit):
    peaks, done = Peaks(), threading.Event()

    def watch(base):
        # Looking at every page takes CPU from the server, so that waits until the limit is near.
        while not done.wait(_SECONDS):
            resident, peaks.resident, added = _of_process(pid)
            if resident + base + added > limit * _HIGH:
                base = _hold(pid, folder, limit, peaks)
        _hold(pid, folder, limit, peaks)

    thread = threading.Thread(target=watch, args=[_hold(pid, folder, limit, Peaks())])
    thread.start()
    try:
        yield peaks
        if not thread.is_alive():
            raise SystemExit("the memory was not held to its limit throughout")
    finally:
        done.set()
        thread.join()
