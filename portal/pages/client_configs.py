"""Ready-to-paste configuration for MCP clients."""

import json
import shlex
from dataclasses import dataclass

from django.conf import settings

from registry.catalog.targets import Target
from registry.lib.jsontext import JsonObject

KEY_PLACEHOLDER = "YOUR_KEY"


@dataclass(frozen=True)
class ClientConfig:
    client: str
    where: str
    text: str


def connecting_to(target: Target) -> dict[str, object]:
    """Return the context of connect_client.html."""
    url = settings.PUBLIC_URL + target.path
    configs = client_configs(target.name or "toolwharf", url, needs_key=True)
    return {"mcp_url": url, "configs": configs}


def client_configs(name: str, url: str, *, needs_key: bool) -> list[ClientConfig]:
    def server(key: str) -> JsonObject:
        if needs_key:
            return {"url": url, "headers": {"Authorization": f"Bearer {key}"}}
        return {"url": url}

    command = ["claude", "mcp", "add", "--transport", "http", name, url]
    vs_code: JsonObject = {"servers": {name: {"type": "http", **server("${input:toolwharf-key}")}}}
    if needs_key:
        command += ["--header", f"Authorization: Bearer {KEY_PLACEHOLDER}"]
        prompt = {"id": "toolwharf-key", "description": "Toolwharf key", "password": True}
        vs_code["inputs"] = [{"type": "promptString", **prompt}]
    cursor = {"mcpServers": {name: server(KEY_PLACEHOLDER)}}
    plain = {"mcpServers": {name: {"type": "http", **server(KEY_PLACEHOLDER)}}}
    return [
        ClientConfig("Claude Code", "Run in a terminal", shlex.join(command)),
        ClientConfig("Cursor", "Add to .cursor/mcp.json", json.dumps(cursor, indent=2)),
        ClientConfig("VS Code", "Add to .vscode/mcp.json", json.dumps(vs_code, indent=2)),
        ClientConfig("JSON", "For any other client", json.dumps(plain, indent=2)),
    ]
