"""The processes that a worker starts, each of which runs a module of this package."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress


@asynccontextmanager
async def child(
    module: str,
    *arguments: str,
    stdout: int | None = None,
    pass_fds: Sequence[int] = (),
    variables: Mapping[str, str] | None = None,
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Run `module` with a pipe for its standard input, and kill it when the block ends."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", module, *arguments),
        stdin=asyncio.subprocess.PIPE,
        stdout=stdout,
        pass_fds=pass_fds,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **(variables or {})},
        # Out of reach of this terminal's Ctrl-C. In a session of its own, Linux may give it as
        # much of the processor as all the rest of the worker, whatever its niceness.
        process_group=0,
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
