"""Django's test client, for pages that are made in the test's own process."""

from django.test import Client
from django.test.client import ClientHandler

from gateway.service import Gateway
from registry.directory.live import live
from testbench.runtime.service import BENCH, Bench


class BenchHandler(ClientHandler):
    """Gives each request the bench, as the ASGI application does."""

    bench = None

    def get_response(self, request):
        self.bench = self.bench or Bench(Gateway(live))
        request.scope = {BENCH: self.bench}
        return super().get_response(request)


def client_of(user):
    client = Client()
    client.handler = BenchHandler(enforce_csrf_checks=False)
    client.force_login(user)
    return client
