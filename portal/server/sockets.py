"""Opening the sockets on which the portal listens, with errors that a user can act on."""

import errno
import os
import socket
from ipaddress import ip_address
from typing import Any

from registry.lib import descriptors
from registry.lib.environment import StartError

BACKLOG = 2048


def resolve(
    host: str | None, port: int, kind: socket.SocketKind
) -> tuple[socket.AddressFamily, Any]:
    """Find a host's address family and socket address. IPv4 is preferred."""
    entries = socket.getaddrinfo(host, port, type=kind)
    ipv4_entries = [entry for entry in entries if entry[0] == socket.AF_INET]
    family, *_, address = (ipv4_entries or entries)[0]
    return family, address


def _resolve_host_option(host: str, port: int) -> tuple[socket.AddressFamily, str]:
    try:
        family, address = resolve(host, port, socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise StartError(f"--host {host!r} is not an address or a name that resolves.") from None
    return family, str(address[0])


def is_loopback(host: str) -> bool:
    _, address = _resolve_host_option(host, 0)
    return ip_address(address).is_loopback


def listen(host: str, port: int) -> socket.socket:
    """Open a listener, and let the process have as many connections as the system allows."""
    descriptors.raise_limit()
    family, address = _resolve_host_option(host, port)
    try:
        listener = socket.create_server((address, port), family=family, backlog=BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StartError(f"Port {port} on {host} is already in use. Try --port.") from None
        cause = os.strerror(error.errno or 0)
        raise StartError(f"Cannot listen on {host}:{port}: {cause}.") from None
    # Connections inherit this. daphne does not set it, and small replies would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(host: str, port: int) -> str:
    if ":" in host:
        host = f"[{host}]"
    return f"http://{host}:{port}"
