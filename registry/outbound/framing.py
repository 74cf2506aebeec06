"""The former home of `registry.transports.framing`, which a test still imports."""

from registry.transports.framing import LineSplitter as Lines
from registry.transports.framing import read_events

__all__ = ["Lines", "read_events"]
