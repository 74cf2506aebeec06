"""The controls for a command's sandbox: in the admin, in Add bundle and in the Test Bench."""

from typing import Any

from django import forms

from registry.forms.widgets import ControlGroup
from registry.lib.jsontext import JsonObject


def posted_sandbox(form: Any) -> JsonObject | None:
    """Returns None if no sandbox is chosen. The model checks the paths."""
    if not form.get("sandbox"):
        return None
    folders = {
        name: [
            line.strip() for line in form.get(f"sandbox_{name}", "").splitlines() if line.strip()
        ]
        for name in ("read", "write")
    }
    return folders | {"network": form["sandbox"] == "network"}


def control_values(sandbox: JsonObject | None) -> dict[str, str]:
    """What each control holds, by its name."""
    if sandbox is None:
        return {"sandbox": "", "sandbox_read": "", "sandbox_write": ""}
    return {
        "sandbox": "network" if sandbox.get("network") else "offline",
        "sandbox_read": "\n".join(sandbox.get("read", [])),
        "sandbox_write": "\n".join(sandbox.get("write", [])),
    }


class SandboxWidget(ControlGroup):
    template_name = "registry/widgets/sandbox.html"

    class Media:
        css = {"all": ["registry/sandbox.css"]}

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        return control_values(value)

    def value_from_datadict(self, data: Any, files: Any, name: str) -> JsonObject | None:
        return posted_sandbox(data)


class SandboxField(forms.Field):
    def __init__(self) -> None:
        super().__init__(required=False, widget=SandboxWidget)
