"""Django as an ASGI application whose middleware and views are all synchronous."""

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIHandler
from django.http import HttpRequest, HttpResponseBase


class ThreadedHandler(ASGIHandler):
    """Makes each response in one visit to the request's thread.

    Django's own handler returns to the event loop, which relays the calls, before and after the
    view, the rendering and each middleware's hook.
    """

    def load_middleware(self, is_async: bool = False) -> None:
        super().load_middleware(is_async=False)

    async def get_response_async(self, request: HttpRequest) -> HttpResponseBase:
        return await sync_to_async(self.get_response)(request)
