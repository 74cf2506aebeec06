"""Turning aiohttp's errors into UpstreamFailures, which say whether the request may have run."""

import os

import aiohttp

from registry.protocol.failures import InvalidReply, OutcomeUnknown, Unreachable, UpstreamFailure

# A host that drops packets should fail as unreachable, well before the call times out.
CONNECT_SECONDS = 10


def as_failure(error: aiohttp.ClientError) -> UpstreamFailure:
    match error:
        case aiohttp.ClientConnectorError():
            return _as_unreachable(error)
        case aiohttp.ConnectionTimeoutError():
            return Unreachable(f"it accepted no connection within {CONNECT_SECONDS} s", "connect")
        case aiohttp.ClientHttpProxyError():
            return Unreachable(f"the proxy answered HTTP {error.status}", "connect")
        case aiohttp.InvalidURL():
            return Unreachable("its URL is not valid", "address")
        case aiohttp.ClientResponseError():
            return InvalidReply("its reply is not valid HTTP")
    return OutcomeUnknown("the connection dropped before its answer was complete")


def _as_unreachable(error: aiohttp.ClientConnectorError) -> Unreachable:
    place = f"{error.host}:{error.port}"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return Unreachable(f"the name {error.host} could not be resolved", "address")
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = f"the TLS certificate of {place} is not trusted ({error.certificate_error})"
        return Unreachable(cause, "TLS")
    if isinstance(error, aiohttp.ClientSSLError):
        return Unreachable(f"the TLS handshake with {place} failed ({error.os_error})", "TLS")
    reason = os.strerror(error.errno) if error.errno else str(error.os_error)
    return Unreachable(f"could not connect to {place} ({reason})", "connect")
