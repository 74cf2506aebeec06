"""The process's limit on open files, of which each connection takes one."""

import os
import resource
import sys
from contextlib import suppress

# Where the hard limit is higher or infinite, the first of these that the system accepts is taken.
# The last is the most that an older macOS allows.
_CEILINGS = (1_048_576, 65_536, 10_240)
# The reserve for calls, probes, upstreams and the database is an eighth of the limit, or this many.
MIN_RESERVE = 64

# The limits with which the process started, if it has raised them.
_original_limits: tuple[int, int] | None = None


def raise_limit() -> None:
    """Raise the soft limit, which is often 1,024, as far as the hard one allows."""
    global _original_limits
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for ceiling in _CEILINGS:
        wanted = ceiling if hard == resource.RLIM_INFINITY else min(ceiling, hard)
        if soft == resource.RLIM_INFINITY or soft >= wanted:
            return
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            _original_limits = soft, hard
            return


def restore_limit_of(pid: int) -> None:
    """Give a child that has just started the limit that this process began with.

    A program may use select(), which fails above 1,024, or close every possible descriptor. Only
    Linux can change another process's limit.
    """
    if sys.platform == "linux" and _original_limits:
        with suppress(OSError):
            # A child whose limit is not the inherited one has chosen its own, and keeps it.
            inherited = resource.getrlimit(resource.RLIMIT_NOFILE)
            if resource.prlimit(pid, resource.RLIMIT_NOFILE) == inherited:
                resource.prlimit(pid, resource.RLIMIT_NOFILE, _original_limits)


def limit() -> int:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return sys.maxsize if soft == resource.RLIM_INFINITY else soft


def is_near_limit(known_to_be_open: int) -> bool:
    """Whether only the reserve is left. The cost does not depend on how many are open."""
    try:
        # A new descriptor gets the lowest free number, so at least that many are open.
        lowest_free = os.open(os.devnull, os.O_RDONLY)
    except OSError:
        return True
    os.close(lowest_free)
    most = limit()
    return max(lowest_free, known_to_be_open) >= most - max(most // 8, MIN_RESERVE)
