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
        "process-exit": "Run the command by hand. It must keep running until its stdin is closed.",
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
        "json-only": "Write only JSON messages, one in each line or event. Log to stderr.",
        "jsonrpc": 'Send "jsonrpc": "2.0", and a result object or an error {code, message}.',
        "id-echo": "Copy the request's id into its response, with its type.",
        "one-response": "Answer each request exactly once.",
        "notification-reply": "Send nothing in reply to a message that has no id.",
        "server-request": (
            "Ask only for what the client has declared. From 2026-07-28, ask through "
            "an input_required result."
        ),
        "version-negotiation": "Answer an unknown revision with one that you support.",
        "unsupported-version": (
            "Refuse an unknown revision with error -32022, data.supported and HTTP 400."
        ),
        "unknown-method": "Answer a method that you do not have with error -32601.",
        "ping": "Answer ping with an empty result.",
        "capability": "Declare what you implement, and implement what you declare.",
        "pagination": "Give a new nextCursor with each page, and none with the last.",
        "result-shape": "Follow the revision's schema for this result.",
        "input-schema": 'Give each tool a valid JSON Schema of "type": "object".',
        "output-schema": (
            "Make outputSchema a valid JSON Schema. Before 2026-07-28, its type must be object."
        ),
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
        "http-origin": "Answer a foreign Origin with HTTP 403, to prevent DNS rebinding.",
        "http-header-mismatch": "Refuse headers that differ from the body: HTTP 400, error -32020.",
        "http-status": "Send error -32601 with HTTP 404.",
        "oauth-challenge": "Answer a request with no token with 401 and WWW-Authenticate: Bearer.",
        "oauth-https": "Serve the documents and the endpoints of OAuth over https.",
        "resource-metadata": (
            "If the server takes OAuth, publish its resource and authorization_servers (RFC 9728), "
            "and name that URL in the challenge. Until then, give its bundle oauthIssuer, or "
            "oauthOptions.authorizationUrl and oauthOptions.tokenUrl."
        ),
        "resource-match": (
            "Give the URL that clients use as the resource. A bundle can choose its own with "
            "oauthOptions.resource."
        ),
        "issuer-url": "List each issuer by a URL with no query and no fragment.",
        "server-metadata": (
            "Publish the issuer's metadata by RFC 8414 or OpenID Connect Discovery. Until then, "
            "give the bundle oauthOptions.authorizationUrl and oauthOptions.tokenUrl."
        ),
        "metadata-members": "Serve JSON with every member that RFC 8414, or OpenID Connect, needs.",
        "issuer-match": (
            "Spell the issuer exactly alike in both documents, including any final slash. A bundle "
            "can accept a mismatch with oauthOptions.allowIssuerMismatch."
        ),
        "pkce-advertised": (
            "List S256 in code_challenge_methods_supported, or clients must refuse to sign in. If "
            "PKCE works anyway, a bundle can sign in with oauthOptions.assumePkce."
        ),
        "pkce-s256": "Support PKCE with S256, and list it in code_challenge_methods_supported.",
    },
    "SHOULD": {
        "server-info": "Put your name and version in _meta, as io.modelcontextprotocol/serverInfo.",
        "unique-names": "List each name or URI once.",
        "invalid-cursor": "Answer a cursor that is not yours with error -32602.",
        "unknown-resource": (
            "Answer an unknown URI with error -32002, or from 2026-07-28 with -32602."
        ),
        "unknown-prompt": "Answer an unknown prompt's name with error -32602.",
        "task-unknown-change": "Answer an update or a cancellation of an unknown task with -32602.",
        "structured-text": "Also return the structuredContent as JSON in a text block.",
        "http-session-required": "Answer a request that lacks its session's ID with HTTP 400.",
        "http-parse-error": "Answer a body that is not JSON with HTTP 400, or error -32700.",
        "challenge-scope": "Name the scopes that a request needs in the challenge's scope.",
        "offline-access": (
            "Leave offline_access out. It is for the client to ask for a refresh token."
        ),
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
        "tool-size": "Shorten the tool's definition. Agents read it again with every turn.",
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
