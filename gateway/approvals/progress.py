"""Telling a client that its call waits for an approval, so that it does not give up."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from gateway.callpath.interceptors import CallRequest
from registry.protocol.progress import OwnProgress


@contextmanager
def showing_the_wait(request: CallRequest, url: str) -> Iterator[None]:
    peer = request.peer
    progress = OwnProgress(peer.notify, request.params)
    request.peer = peer._replace(notify=progress.relay)
    with peer.awaiting_approval(request.record.exposed_name, url):
        progress.tell(f"Waiting for approval: {url}")
        telling = asyncio.create_task(progress.keep_telling())
        try:
            yield
        finally:
            telling.cancel()
