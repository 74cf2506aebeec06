"""`serve --demo`: real sample servers on loopback, registered in the portal."""

from portal.demo.registration import start, welcome

__all__ = ["start", "welcome"]
