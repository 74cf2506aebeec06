"""The checker's rules by name, each with its level and the advice on how to fix it."""

from dataclasses import dataclass
from typing import Literal

# A diagnosis is why no grading was possible, so it cannot be ignored.
Level = Literal["diagnosis", "MUST", "SHOULD", "advice"]


@dataclass(frozen=True)
class Rule:
    level: Level
    fix: str

    @property
    def fails(self) -> bool:
        return self.level in ("diagnosis", "MUST")


_FIXES: dict[Level, dict[str, str]] = {
    "diagnosis": {
        "process-start": "Check the command's spelling, the PATH, and that the file is executable.",
        "process-exit": "Run the command by hand. It must go on reading its input until that ends.",
        "unreachable": "Check the host and the port. --wait gives a server time to start.",
        "credentials": "Send credentials, as with --header 'Authorization: Bearer TOKEN'.",
        "endpoint": "The path or the transport may be wrong. Most servers use /mcp, or /sse.",
        "timeout": (
            "Answer every request. On stdio the output may be buffered: end each message with a "
            "newline and flush it (PYTHONUNBUFFERED=1). Raise --timeout for a slow server."
        ),
        "flood": "Send each response once, within 32 MiB, and put logs on stderr.",
        "no-response": "Answer each request with its JSON-RPC response. Did a handler crash?",
        "handshake": "Answer initialize, or server/discover, with a result.",
        "version": "Offer a published revision of the protocol.",
        "tool-call": "Check the tool's name and its arguments.",
        "oauth-unreachable": "Check that this host is right, and can be reached from here.",
    },
    "MUST": {
        "json-only": "Write one JSON message a line or event, and nothing else. Log to stderr.",
        "jsonrpc": 'Send "jsonrpc": "2.0", and a result object or an error {code, message}.',
        "id-echo": "Copy the request's id into its response, with its type.",
        "one-response": "Answer each request exactly once.",
        "notification-reply": "Send nothing in reply to a message that has no id.",
        "server-request": (
            "Ask only for what the client has declared. From 2026-07-28, ask through "
            "an input_required result."
        ),
        "version-negotiation": "Answer an unknown revision with one that you support.",
        "unsupported-version": "Refuse it with error -32022 and data.supported, and HTTP 400.",
        "unknown-method": "Answer a method that you do not have with error -32601.",
        "ping": "Answer ping with an empty result.",
        "capability": "Declare what you implement, and implement what you declare.",
        "pagination": "Give a new nextCursor with each page, and none with the last.",
        "result-shape": "Follow the revision's schema for this result.",
        "input-schema": 'Give each tool a valid JSON Schema of "type": "object".',
        "output-schema": "Make outputSchema a valid JSON Schema, before 2026-07-28 of an object.",
        "structured-content": "Return structuredContent that fits the tool's outputSchema.",
        "listed-works": "List only the resources and prompts that a client can get.",
        "task-shape": (
            "Give each task its ID, status, times and ttl, and the members that its status needs."
        ),
        "task-kept": "Store a task before you answer with it, and keep it while it runs.",
        "task-status": "Begin as working, and never change a task that has ended.",
        "task-related": "Name the task in _meta, as io.modelcontextprotocol/related-task.",
        "task-unknown": "Answer a task ID that is not yours with error -32602.",
        "task-capability": "Answer a client that does not declare the extension with error -32021.",
        "app-resource": "Give each resourceUri as a ui:// URI that resources/read answers.",
        "app-type": "Return the page as text or blob, with the type text/html;profile=mcp-app.",
        "http-content-type": "Answer a request as application/json or text/event-stream.",
        "http-notification": "Accept a notification with HTTP 202 and no body.",
        "http-session-id": "Use only visible ASCII characters in a session's ID.",
        "http-session-end": "Answer a request in a session that has ended with HTTP 404.",
        "http-version-header": "Answer an unsupported MCP-Protocol-Version with HTTP 400.",
        "http-get": "Answer GET with an event stream, or with HTTP 405.",
        "http-origin": "Answer an Origin that is not yours with HTTP 403, against DNS rebinding.",
        "http-header-mismatch": "Refuse headers that differ from the body: HTTP 400, error -32020.",
        "http-status": "Send error -32601 with HTTP 404.",
        "oauth-challenge": "Answer a request with no token with 401 and WWW-Authenticate: Bearer.",
        "oauth-https": "Serve the documents and the endpoints of OAuth over https.",
        "resource-metadata": (
            "If the server takes OAuth, publish its resource and authorization_servers (RFC 9728), "
            "and name that URL in the challenge. A bundle can do without, by oauthIssuer or by "
            "oauthOptions.authorizationUrl and oauthOptions.tokenUrl."
        ),
        "resource-match": (
            "Give the URL that clients use as the resource. A bundle can choose its own with "
            "oauthOptions.resource."
        ),
        "issuer-url": "List each issuer by a URL with no query and no fragment.",
        "server-metadata": (
            "Publish the issuer's metadata by RFC 8414 or OpenID Connect Discovery. A bundle can "
            "do without, by oauthOptions.authorizationUrl and oauthOptions.tokenUrl."
        ),
        "metadata-members": "Serve JSON with every member that RFC 8414, or OpenID Connect, needs.",
        "issuer-match": (
            "Spell the issuer alike in both documents, to the last slash. A bundle can accept "
            "another with oauthOptions.allowIssuerMismatch."
        ),
        "pkce-advertised": (
            "List S256 there, or clients must refuse to sign in. If PKCE works all the same, a "
            "bundle can go on with oauthOptions.assumePkce."
        ),
        "pkce-s256": "Support PKCE with S256, and list it there.",
    },
    "SHOULD": {
        "server-info": "Put your name and version in _meta, as io.modelcontextprotocol/serverInfo.",
        "unique-names": "List each name or URI once.",
        "invalid-cursor": "Answer a cursor that is not yours with error -32602.",
        "unknown-resource": "Answer it with error -32002, and from 2026-07-28 with -32602.",
        "unknown-prompt": "Answer it with error -32602.",
        "task-unknown-change": "Answer an update or a cancellation of an unknown task with -32602.",
        "structured-text": "Also return the structuredContent as JSON in a text block.",
        "http-session-required": "Answer a request that lacks its session's ID with HTTP 400.",
        "http-parse-error": "Answer a body that is not JSON with HTTP 400, or error -32700.",
        "challenge-scope": "Name the scopes that a request needs in the challenge's scope.",
        "offline-access": "Leave it out. A refresh token is the client's need, not the server's.",
        "client-registration": (
            "Take client ID metadata documents. Until then each client must be registered by hand, "
            "and a bundle needs oauthIssuer and oauthClientId."
        ),
        "client-documents": (
            "Also take client ID metadata documents, and set client_id_metadata_document_supported."
        ),
        "authorization-iss": (
            "Send iss with each authorization response (RFC 9207), and set "
            "authorization_response_iss_parameter_supported."
        ),
    },
    "advice": {
        "tool-name": "Model vendors take 1 to 64 of the characters A-Z a-z 0-9 _ and -.",
        "tool-description": "Say what the tool does and when to use it. Agents choose by that.",
        "tool-size": "Shorten it. Every agent reads it with every turn.",
    },
}

# In place of the fixes that name a flag of the command.
_FIXES_IN_PORTAL = {
    "unreachable": "Check the host and the port, and that the server has started.",
    "oauth-unreachable": "Check that this host is right, and that the portal may reach it.",
    "credentials": "Give the bundle or the connection a key or a header, or sign in to the server.",
    "timeout": (
        "Answer every request. On stdio the output may be buffered: end each message with a "
        "newline and flush it (PYTHONUNBUFFERED=1). A slow server's bundle needs a longer time-out."
    ),
}

RULES = {name: Rule(level, fix) for level, fixes in _FIXES.items() for name, fix in fixes.items()}
IGNORABLE = [name for name, rule in RULES.items() if rule.level != "diagnosis"]


def explained(rule_name: str, detail: str, *, is_in_portal: bool = False) -> str:
    """Word a violation for a report, with its rule and the fix."""
    rule = RULES[rule_name]
    level = "" if rule.level == "diagnosis" else f"{rule.level} "
    fix = _FIXES_IN_PORTAL.get(rule_name, rule.fix) if is_in_portal else rule.fix
    return f"[{level}{rule_name}] {detail}\nFix: {fix}"
