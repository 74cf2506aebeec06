"""An API of one operation, which the real source lists and calls without a portal."""

from tests.registry.sources.openapi.direct import ApiAtUrl

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
STRING = {"type": "string"}
FILE = {"type": "string", "format": "binary"}


def object_of(**properties):
    return {"type": "object", "properties": properties}


def list_of(items):
    return {"type": "array", "items": items}


def parameter(name, place, schema, **members):
    return {"name": name, "in": place, "schema": schema, "required": place == "path", **members}


def body(media_type, schema, **members):
    return {"required": True, "content": {media_type: {"schema": schema, **members}}}


class AnyPath(dict):
    def get(self, path, default=None):
        return super().get(path, {})


class OneOperation(ApiAtUrl):
    def __init__(self, web, path="/it", method="post", components=None, settings=None, **operation):
        operation |= {"operationId": "it", "responses": {"200": {"description": "Done"}}}
        self.document = {
            "openapi": "3.1.0",
            "info": {"title": "One", "version": "1"},
            "paths": {path: {method: operation}},
            "components": {"schemas": components or {}},
        }
        self.web = web
        web.routes = AnyPath({"/api.json": self.document})
        super().__init__(f"{web.origin}/api.json", **settings or {})

    @property
    def schema(self):
        return self.tools["it"]["inputSchema"]

    def sent(self, arguments):
        """The request that arrives for these arguments."""
        result = self.call("it", **arguments)
        assert not result["isError"], result
        return self.web.requests[-1]

    def refusal(self, arguments):
        count = len(self.web.requests)
        result = self.call("it", **arguments)
        assert (result["isError"], len(self.web.requests)) == (True, count)
        return result["content"][0]["text"]
