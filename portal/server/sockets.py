"""Listening sockets."""

import errno
import os
import socket
from ipaddress import ip_address

from registry.lib.environment import StartError


def _resolve(host: str, port: int) -> tuple[socket.AddressFamily, str]:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise StartError(f"--host {host!r} is not an address or a name that resolves.") from None
    family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return family, str(address[0])


def is_loopback(host: str) -> bool:
    return ip_address(_resolve(host, 0)[1]).is_loopback


def listen(host: str, port: int) -> socket.socket:
    family, address = _resolve(host, port)
    try:
        listener = socket.create_server((address, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StartError(f"Port {port} on {host} is already in use. Try --port.") from None
        raise StartError(
            f"Cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}."
        ) from None
    # Connections inherit this. daphne does not set it, and small replies would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(host: str, port: int) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"
