"""The former name of `RemoteEndpoint`, which other modules still import."""

from registry.transports.endpoints import RemoteEndpoint as OutsideWire

__all__ = ["OutsideWire"]
