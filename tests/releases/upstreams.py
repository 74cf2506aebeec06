"""The servers that a pinned portal talks to: while it is pinned, and again in the tests."""

import errno
import shlex
import zlib

from yarl import URL

from tests.servers import rough_stdio
from tests.servers.manifest import manifest_tool
from tests.servers.models import chunks_of, streamed
from tests.servers.scripted import ScriptedMcp, text, tool
from tests.servers.web import Reply
from tests.support.waiting import eventually

# Stored URLs name this port, and stored credentials are bound to them, so it can never change.
# It is below the range from which the system hands out free ports.
PORT = 28431
ORIGIN = f"http://127.0.0.1:{PORT}"
# Found on PATH, so that no machine's path is stored.
STDIO_PROGRAM = "pinned-stdio-server"

# What the stored vectors and the stored OIDC account belong to.
SETTINGS = {
    "PORTAL_EMBEDDINGS": f"{ORIGIN}/v1",
    "PORTAL_EMBEDDINGS_MODEL": "made-up-embedder",
    "PORTAL_EMBEDDINGS_KEY": "made-up-embeddings-key",
    "PORTAL_OIDC_ISSUER": f"{ORIGIN}/oidc",
    "PORTAL_OIDC_CLIENT_ID": "made-up-oidc-client",
    "PORTAL_OIDC_CLIENT_SECRET": "made-up-oidc-secret",
    "PORTAL_OIDC_NAME": "Made-up Sign-on",
    "PORTAL_OIDC_SCOPES": "profile roles",
    "PORTAL_OIDC_GROUPS_CLAIM": "realm.roles",
}


class Upstreams(ScriptedMcp):
    """MCP servers, manifests, a model provider and two authorization servers, on one port."""

    def __init__(self):
        super().__init__(port=PORT)
        offer_notes(self)
        self.shop_tools = [manifest_tool("order"), manifest_tool("refund")]
        self.routes |= {
            "/personal/mcp": self.serve,
            "/outside/mcp": self.serve,
            "/oauth/mcp": self.serve_with_token,
            "/shop/manifest": lambda request: manifest("shop", self.shop_tools),
            "/shop/order": {"ordered": True},
            "/seed/manifest": manifest("external-tools", [manifest_tool("seeded")]),
            "/seed/echo": {"seeded": True},
            "/custom/lookup": {"found": True},
            "/hook/made-up-webhook-token": b"",
            "/v1/embeddings": embeddings,
            "/v1/chat/completions": lambda request: streamed(chunks_of("A made-up answer.")),
            "/v1/traces": b"",
            "/.well-known/oauth-protected-resource/oauth/mcp": {
                "resource": f"{ORIGIN}/oauth/mcp",
                "authorization_servers": [f"{ORIGIN}/oauth"],
            },
            "/.well-known/oauth-authorization-server/oauth": issuer_metadata("oauth"),
            "/oauth/authorize": consent,
            "/oauth/token": {"access_token": "made-up-upstream-token", "token_type": "Bearer"},
            "/oidc/.well-known/openid-configuration": issuer_metadata("oidc"),
            "/oidc/authorize": consent,
            "/oidc/token": {"access_token": "made-up-oidc-token", "token_type": "Bearer"},
            "/oidc/userinfo": {
                "sub": "made-up-subject",
                "preferred_username": "oidc-user",
                "email": "oidc-user@example.invalid",
                "realm": {"roles": ["blue-viewers"]},
            },
        }

    def serve_with_token(self, request):
        if "Authorization" not in request.headers:
            return Reply({}, 401, {"WWW-Authenticate": "Bearer"})
        return self.serve(request)


def offer_notes(server):
    server.offer(
        tool("echo", description="Repeats what it is told.", annotations={"readOnlyHint": True}),
        tool("odd", description="nul \u0000, lone \ud800, 한국어", x=2**70),
        prompts=[{"name": "greet"}],
        resources=[{"uri": "notes://first", "name": "first"}],
    )
    server.on_call(lambda call: text(call.arguments.get("say", "nothing")))


def start_upstreams():
    """Takes turns at the port with any other test run on this machine."""

    def bind():
        try:
            return Upstreams()
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return None

    return eventually(bind, 120)


def manifest(bundle_id, tools):
    return {"bundleId": bundle_id, "revision": str(len(tools)), "tools": tools}


def embeddings(request):
    vectors = [
        [1 + byte for byte in zlib.crc32(words.encode(errors="replace")).to_bytes(4)]
        for words in request.json["input"]
    ]
    return {"data": [{"index": n, "embedding": vector} for n, vector in enumerate(vectors)]}


def issuer_metadata(name):
    issuer = f"{ORIGIN}/{name}"
    return {
        "issuer": issuer,
        "authorization_endpoint": f"{issuer}/authorize",
        "token_endpoint": f"{issuer}/token",
        "userinfo_endpoint": f"{issuer}/userinfo",
        "response_types_supported": ["code"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["client_secret_post"],
    }


def consent(request):
    query = URL(request.target).query
    back = URL(query["redirect_uri"]).update_query(code="made-up-code", state=query["state"])
    return Reply(b"", 302, {"Location": str(back)})


def install_stdio_server(folder):
    """It notes its arguments and its TOKEN in `folder/started`, since replies are redacted."""
    program = folder / STDIO_PROGRAM
    program.write_text(
        "#!/bin/sh\n"
        f'echo "$* $TOKEN" >> {shlex.quote(str(folder / "started"))}\n'
        f"exec {shlex.join(rough_stdio.command())}\n"
    )
    program.chmod(0o755)
