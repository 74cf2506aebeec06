"""Giving a scripted server an MCP App."""

from tests.servers.scripted import Failure, text, tool

APP_TYPE = "text/html;profile=mcp-app"
SHOWS_APPS = {"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": [APP_TYPE]}}}
URI = "ui://chart/page.html"

# The least of a client for the page's own script: `ask`, `tell`, and the promise `started`.
CLIENT = """<!doctype html><script>
const waiting = new Map(), heard = [];
const tell = (method, params) => parent.postMessage({ jsonrpc: "2.0", method, params }, "*");
const ask = (method, params) => new Promise((resolve) => {
  const id = waiting.size + 1;
  waiting.set(id, resolve);
  parent.postMessage({ jsonrpc: "2.0", id, method, params }, "*");
});
onmessage = ({ data }) => (data.method ? heard.push(data) : waiting.get(data.id)(data));
const started = ask("ui/initialize", {}).then(() => tell("ui/notifications/initialized"));
</script>"""


def ui(**settings):
    return {"_meta": {"ui": settings}}


def offer_app(server, html=CLIENT, **settings):
    """`show` has the app, only the app may call `refresh`, and only a model may call `secret`.

    Returns the page's contents, which a test may change. The page is not among the resources.
    """
    read_only = {"annotations": {"readOnlyHint": True}}
    server.offer(
        tool("show", description="Show the chart.", **ui(resourceUri=URI), **read_only),
        tool("refresh", description="Refresh the chart.", **ui(visibility=["app"]), **read_only),
        tool("secret", description="Tell a secret.", **ui(visibility=["model"])),
        resources=[],
    )
    page = {"uri": URI, "mimeType": APP_TYPE, "text": html, **ui(**settings)}

    def read(call):
        if call.params["uri"] != URI:
            raise Failure(-32602, "No such resource")
        return {"contents": [page]}

    server.handlers["resources/read"] = read
    server.on_call(lambda call: text(f"{call.params['name']} at {server.url}"))
    return page
