"""Reading a document and calling its tools through the real source, with no portal around it."""

import asyncio

from registry.lib import jsontext
from registry.outbound import Outbound
from registry.outbound.http import unrestricted_http
from registry.outbound.stdio_policy import StdioPolicy
from registry.sources import open_source
from registry.sources.base import Item, Peer
from registry.sources.spec import BundleSpec


class ApiAtUrl:
    """The document at a URL, as a bundle with these settings sees it."""

    def __init__(self, url, **settings):
        self.spec = BundleSpec("api", "openapi", url, **settings)
        discovery = self._run(lambda source: source.discover())
        self.contents = discovery.contents
        self.tools = {tool["name"]: tool for tool in self.contents.tools}
        self.warnings = [problem.message for problem in discovery.problems]

    def arguments_of(self, name):
        return self.tools[name]["inputSchema"]["properties"]

    def call(self, name, /, **arguments):
        # It passes through JSON, as it does in the database.
        body = jsontext.parse(jsontext.encode(self.contents.bodies[f"tool {name}"]))
        item = Item(name, name, self.tools[name], self.contents.endpoints[name], body=body)
        params = {"name": name, "arguments": arguments}
        return self._run(lambda source: source.request("tools/call", params, Peer(), item))

    def _run(self, use):
        async def run():
            async with unrestricted_http() as http:
                return await use(open_source(self.spec, Outbound(http, StdioPolicy("off"))))

        return asyncio.run(run())


class Api(ApiAtUrl):
    """A document that `web` serves."""

    def __init__(self, web, document, **settings):
        web.routes.setdefault("/document", document)
        self.web = web
        super().__init__(f"{web.origin}/document", **settings)

    def send(self, name, /, **arguments):
        """Returns the one request that the call made."""
        before = len(self.web.requests)
        result = self.call(name, **arguments)
        assert len(self.web.requests) == before + 1, result
        return self.web.requests[-1]
