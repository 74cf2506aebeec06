"""The CPU time and the memory of other processes, on Linux."""

import ctypes
import re
import time
from contextlib import suppress
from pathlib import Path

_libc = ctypes.CDLL(None)


def cpu_seconds(pids):
    """Each process's CPU time, to the nanosecond and with its ended threads. /proc has 10 ms."""
    seconds = {}
    for pid in pids:
        clock = ctypes.c_int()
        # A database's process may have ended since it was listed.
        if _libc.clock_getcpuclockid(pid, ctypes.byref(clock)) == 0:
            with suppress(OSError):
                seconds[pid] = time.clock_gettime(clock.value)
    return seconds


class CpuMeter:
    """Measures from its making. `list_pids` is asked again, since processes come and go."""

    def __init__(self, list_pids):
        self._list_pids = list_pids
        self._before = cpu_seconds(list_pids())
        self._started = time.perf_counter()

    def read(self):
        """Return the CPU seconds that were used, and the seconds that have passed."""
        now = cpu_seconds(self._list_pids())
        used = sum(seconds - self._before.get(pid, 0) for pid, seconds in now.items())
        return used, time.perf_counter() - self._started

    def share_of_a_core(self):
        used, passed = self.read()
        return used / passed


def _status_mib(pid, field):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) / 1024


def resident_mib(pid):
    return _status_mib(pid, "VmRSS")


def peak_resident_mib(pid):
    return _status_mib(pid, "VmHWM")


def forget_peak(pid):
    Path(f"/proc/{pid}/clear_refs").write_text("5")
