"""An HTTP tool server with a manifest."""

from tests.servers.web import WebServer


def manifest_tool(name, **members):
    """A member given as ... is left out."""
    tool = {
        "name": name,
        "description": f"The tool {name}.",
        "inputSchema": {"type": "object"},
        "annotations": {},
        "_meta": {},
        "endpoint": "/echo",
    }
    return {key: value for key, value in (tool | members).items() if value is not ...}


class ManifestServer(WebServer):
    def __init__(self):
        super().__init__()
        self.url = f"{self.origin}/manifest"
        self.document = {"bundleId": "shop", "revision": "1", "tools": [manifest_tool("echo")]}
        self.routes["/manifest"] = lambda request: self.document
        self.routes["/echo"] = lambda request: {"got": request.json}

    def offer(self, *tools):
        self.document["tools"] = [manifest_tool(t) if isinstance(t, str) else t for t in tools]
