"""Waiting for a state in another process, which sends no event."""

import time

# Only a test that fails waits this long.
WAIT_SECONDS = 30
# Most states come at once. Asking often for the others would slow down what is awaited.
FIRST_PAUSE_SECONDS = 0.02
MAX_PAUSE_SECONDS = 0.2


def eventually(condition, seconds=WAIT_SECONDS):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    pause = FIRST_PAUSE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        time.sleep(pause)
        pause = min(pause * 1.3, MAX_PAUSE_SECONDS)
    return value


def read_until(read, is_wanted):
    """Return the first value that is read and is wanted."""

    def attempt():
        value = read()
        return [value] if is_wanted(value) else None

    return eventually(attempt)[0]
