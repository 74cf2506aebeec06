"""The live log's buffer."""

from concurrent.futures import ThreadPoolExecutor

from registry.events import live_log
from registry.events.live_log import LogStream


def test_many_threads_write_and_a_slow_reader_loses_only_old_lines():
    stream = LogStream()
    stream.write("INFO", "call", "first")
    [first] = stream.after()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: stream.write("INFO", "call", f"line\n{n}"), range(5000)))
    entries = stream.after(first.id)
    ids = [entry.id for entry in entries]
    assert (len(entries), ids) == (live_log.MAX_ENTRIES, sorted(set(ids)))
    assert "line 4999" in {entry.message for entry in entries}
