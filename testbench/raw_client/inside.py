"""The former name of `InProcessEndpoint`, which other modules still import."""

from testbench.raw_client.in_process import InProcessEndpoint as InsideWire

__all__ = ["InsideWire"]
