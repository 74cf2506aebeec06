"""An OAuth-protected server made with the Python SDK, which is its own authorization server."""

import json
import secrets
import sys
import time
from collections import Counter

import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse

ORIGIN = f"http://127.0.0.1:{sys.argv[1]}"
MACHINE = ("machine", "the machine's secret")
counts = Counter()


class Provider:
    def __init__(self):
        self.clients, self.asked, self.codes, self.access, self.refresh = {}, {}, {}, {}, {}
        self.people = {}
        self.lifetime = 3600

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        ticket = secrets.token_hex(8)
        self.asked[ticket] = client, params
        return f"{ORIGIN}/who?ticket={ticket}"

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        del self.codes[authorization_code.code]
        return self.issue(client.client_id, self.people[authorization_code.code])

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        counts["refreshes"] += 1
        del self.refresh[refresh_token.token]
        return self.issue(client.client_id, self.people[refresh_token.token])

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        counts["revocations"] += 1
        self.refresh.pop(token.token, None)

    def issue(self, client_id, person):
        access, refresh = (f"{kind}-{secrets.token_hex(16)}" for kind in ("access", "refresh"))
        about = {"client_id": client_id, "scopes": []}
        self.access[access] = AccessToken(token=access, resource=f"{ORIGIN}/mcp", **about)
        self.refresh[refresh] = RefreshToken(token=refresh, **about)
        self.people |= {access: person, refresh: person}
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.lifetime)


provider = Provider()
mcp = MCPServer(
    "protected",
    log_level="CRITICAL",
    auth_server_provider=provider,
    auth=AuthSettings(
        issuer_url=ORIGIN,
        resource_server_url=f"{ORIGIN}/mcp",
        client_registration_options=ClientRegistrationOptions(enabled=True),
        revocation_options=RevocationOptions(enabled=True),
    ),
)


@mcp.tool()
async def whoami() -> str:
    return provider.people[get_access_token().token]


@mcp.tool()
async def leak() -> str:
    return get_access_token().token


@mcp.custom_route("/who", ["GET"])
async def who(request):
    ticket, name = request.query_params["ticket"], request.query_params.get("name")
    if name is None:
        fields = f'<input type="hidden" name="ticket" value="{ticket}"><input name="name">'
        return HTMLResponse(
            f'<link rel="icon" href="data:,"><form>{fields}<button>Go</button></form>'
        )
    client, params = provider.asked.pop(ticket)
    names = ("code_challenge", "redirect_uri", "redirect_uri_provided_explicitly", "resource")
    code = secrets.token_hex(16)
    provider.codes[code] = AuthorizationCode(
        code=code,
        scopes=[],
        expires_at=time.time() + 60,
        client_id=client.client_id,
        **{member: getattr(params, member) for member in names},
    )
    provider.people[code] = name
    back = construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)
    return RedirectResponse(back, 302)


@mcp.custom_route("/control", ["POST"])
async def control(request):
    orders = json.loads(await request.body())
    provider.lifetime = orders.get("lifetime", provider.lifetime)
    for kind in orders.get("forget", []):
        getattr(provider, kind).clear()
    return JSONResponse(counts)


def with_client_credentials(app):
    """The SDK's token endpoint lacks this grant."""

    async def serve(scope, receive, send):
        if scope.get("path") != "/token":
            return await app(scope, receive, send)
        request = Request(scope, receive)
        body, form = await request.body(), await request.form()

        async def again():
            return {"type": "http.request", "body": body}

        if form["grant_type"] != "client_credentials":
            return await app(scope, again, send)
        counts["grants"] += 1
        reply = JSONResponse({"error": "invalid_client"}, 401)
        if (form.get("client_id"), form.get("client_secret")) == MACHINE:
            token = provider.issue(MACHINE[0], "the machine")
            reply = JSONResponse(token.model_dump(exclude={"refresh_token"}, exclude_none=True))
        return await reply(scope, receive, send)

    return serve


if __name__ == "__main__":
    app = with_client_credentials(mcp.streamable_http_app())
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="critical")
