"""The former name of `violations.Violation`, which other modules still import."""

from testbench.raw_client.violations import Violation as Fault

__all__ = ["Fault"]
