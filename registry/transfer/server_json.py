"""A server as the official MCP registry's server.json describes it."""

import re
from typing import Any

from registry.api.errors import camel_case
from registry.lib.jsontext import JsonObject
from registry.protocol import as_object
from registry.transfer.entries import BadEntry, Entry, as_text

_RUNNERS = {"npm": ["npx", "-y"], "pypi": ["uvx"], "oci": ["docker", "run", "-i", "--rm"]}


def is_description(value: Any) -> bool:
    return any(isinstance(as_object(value).get(key), list) for key in ("packages", "remotes"))


def _objects(value: Any) -> list[JsonObject]:
    """Earlier versions of the format spell their keys with underscores."""
    listed = map(as_object, value if isinstance(value, list) else [])
    return [{camel_case(key): inner for key, inner in each.items()} for each in listed]


def fill(entry: Entry, server: JsonObject) -> None:
    """A remote is preferred, since it needs no program on the portal's machine."""
    for remote in _objects(server.get("remotes"))[:1]:
        url = _value({"value": remote.get("url"), "variables": remote.get("variables")}, "url")
        transport = "sse" if "sse" in (remote.get("type"), remote.get("transportType")) else "auto"
        entry.members |= {"transport": transport, "url": url, "command": None}
        entry.members["headers"] = _named(remote.get("headers"))
        return
    for package in _objects(server.get("packages")):
        registry = str(package.get("registryType") or package.get("registryName"))
        if (
            registry in _RUNNERS
            and as_object(package.get("transport")).get("type", "stdio") == "stdio"
        ):
            env = _named(package.get("environmentVariables"))
            command = _command(registry, package, env)
            entry.members |= {"transport": "stdio", "command": command, "url": None, "env": env}
            return
    raise BadEntry("It has no remote, and no npm, PyPI or OCI package that runs on stdio.")


def _command(registry: str, package: JsonObject, env: dict[str, str]) -> list[str]:
    name = as_text(package.get("identifier") or package.get("name"), "A package's identifier")
    version, is_image = package.get("version"), registry == "oci"
    if version and not (is_image and re.search(r"[:@][^/]*$", name)):
        name += f"{':' if is_image else '@'}{version}"
    passed = [word for variable in env for word in ("-e", variable)] if is_image else []
    runner = _RUNNERS[registry]
    before = [word for word in _arguments(package.get("runtimeArguments")) if word not in runner]
    return [*runner, *passed, *before, name, *_arguments(package.get("packageArguments"))]


def _arguments(stated: Any) -> list[str]:
    words: list[str] = []
    for argument in _objects(stated):
        flag = str(argument.get("name") or "") if argument.get("type") == "named" else ""
        value = _value(argument, str(argument.get("valueHint") or flag.lstrip("-") or "argument"))
        is_switch = flag and value is None and not argument.keys() & {"description", "format"}
        words += filter(None, [flag, value]) if value is not None or is_switch else []
    return words


def _named(stated: Any) -> dict[str, str]:
    values = {
        str(each.get("name")): _value(each, str(each.get("name"))) for each in _objects(stated)
    }
    return {name: value for name, value in values.items() if value is not None}


def _value(stated: JsonObject, name: str) -> str | None:
    """What the user must supply becomes a placeholder. What they may supply is left out."""
    if (value := stated.get("value", stated.get("default"))) is None:
        return f"${{input:{name}}}" if stated.get("isRequired") else None
    variables = as_object(stated.get("variables"))

    def variable(found: re.Match[str]) -> str:
        [described] = _objects([variables.get(found[1])])
        return _value(described | {"isRequired": True, "variables": {}}, found[1]) or ""

    return (
        re.sub(r"(?<!\$)\{([\w-]+)\}", variable, as_text(value, name))
        if "value" in stated
        else as_text(value, name)
    )
