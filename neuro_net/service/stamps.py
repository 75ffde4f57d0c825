"""Notices that files have changed since they were read.

Polling a few hundred files costs a millisecond, and works on network drives and mounted volumes too.
"""

import time
from collections.abc import Iterable
from pathlib import Path

Stamps = dict[Path, tuple[int, ...] | None]

# File times come from a coarser clock than time_ns().
_CLOCK_SLACK_NS = 20_000_000


def stamps(files: Iterable[Path], read_since: int | None = None) -> Stamps:
    """A file saved after `read_since` may have been read before the save, so it gets no lasting stamp."""
    found: Stamps = {}
    for path in files:
        try:
            status = path.stat()
        except OSError:
            found[path] = None
            continue
        unsure = (
            read_since is not None and read_since - _CLOCK_SLACK_NS <= status.st_mtime_ns <= time.time_ns()
        )
        found[path] = () if unsure else (status.st_mtime_ns, status.st_size, status.st_ino)
    return found
