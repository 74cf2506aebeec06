"""Reading a server as the official MCP registry's server.json describes it."""

import re
from typing import Any

from registry.api.errors import camel_case
from registry.lib.jsontext import JsonObject
from registry.protocol import as_object
from registry.transfer.entries import BadEntry, Entry, as_text

_RUNNERS = {"npm": ["npx", "-y"], "pypi": ["uvx"], "oci": ["docker", "run", "-i", "--rm"]}
# An image's name that ends in a tag or a digest.
_PINNED_IMAGE = re.compile(r"[:@][^/]*$")
# The format's own {name}, but not a placeholder's ${name}.
_VARIABLE = re.compile(r"(?<!\$)\{([\w-]+)\}")


def is_description(value: Any) -> bool:
    return any(isinstance(as_object(value).get(key), list) for key in ("packages", "remotes"))


def _with_camel_case_keys(value: Any) -> JsonObject:
    """Earlier versions of the format spell their keys with underscores."""
    return {camel_case(key): member for key, member in as_object(value).items()}


def _objects(value: Any) -> list[JsonObject]:
    return [_with_camel_case_keys(item) for item in value] if isinstance(value, list) else []


def fill(entry: Entry, server: JsonObject) -> None:
    """Set the entry's members. A remote is preferred: it needs no program on this machine."""
    if remotes := _objects(server.get("remotes")):
        _fill_from_remote(entry, remotes[0])
        return
    for package in _objects(server.get("packages")):
        registry = str(package.get("registryType") or package.get("registryName"))
        transport = as_object(package.get("transport")).get("type", "stdio")
        if registry in _RUNNERS and transport == "stdio":
            env = _values_by_name(package.get("environmentVariables"))
            command = _command(registry, package, env)
            entry.members |= {"transport": "stdio", "command": command, "url": None, "env": env}
            return
    raise BadEntry("It has no remote, and no npm, PyPI or OCI package that runs on stdio.")


def _fill_from_remote(entry: Entry, remote: JsonObject) -> None:
    url = _value_of({"value": remote.get("url"), "variables": remote.get("variables")}, "url")
    transport = "sse" if "sse" in (remote.get("type"), remote.get("transportType")) else "auto"
    entry.members |= {"transport": transport, "url": url, "command": None}
    entry.members["headers"] = _values_by_name(remote.get("headers"))


def _command(registry: str, package: JsonObject, env: dict[str, str]) -> list[str]:
    is_image = registry == "oci"
    name = as_text(package.get("identifier") or package.get("name"), "A package's identifier")
    version = package.get("version")
    if version and not is_image:
        name += f"@{version}"
    elif version and not _PINNED_IMAGE.search(name):
        name += f":{version}"
    runner = _RUNNERS[registry]
    command = list(runner)
    if is_image:
        for variable in env:
            command += ["-e", variable]
    command += [word for word in _arguments(package.get("runtimeArguments")) if word not in runner]
    return [*command, name, *_arguments(package.get("packageArguments"))]


def _arguments(listed: Any) -> list[str]:
    words: list[str] = []
    for argument in _objects(listed):
        flag = str(argument.get("name") or "") if argument.get("type") == "named" else ""
        value = _value_of(
            argument, str(argument.get("valueHint") or flag.lstrip("-") or "argument")
        )
        # A flag with no value is a switch, unless it is described as an input that is optional.
        is_input = "description" in argument or "format" in argument
        if flag and (value is not None or not is_input):
            words.append(flag)
        if value:
            words.append(value)
    return words


def _values_by_name(listed: Any) -> dict[str, str]:
    values = {}
    for described in _objects(listed):
        name = str(described.get("name"))
        values[name] = _value_of(described, name)
    return {name: value for name, value in values.items() if value is not None}


def _value_of(described: JsonObject, name: str) -> str | None:
    """Find the value of an argument, a header or a variable.

    One that the user must supply becomes a placeholder. Returns None for one that they may supply.
    """
    value = described.get("value", described.get("default"))
    if value is None:
        return f"${{input:{name}}}" if described.get("isRequired") else None
    text = as_text(value, name)
    if "value" not in described:
        return text
    variables = as_object(described.get("variables"))

    def value_of_variable(match: re.Match[str]) -> str:
        variable = _with_camel_case_keys(variables.get(match[1]))
        return _value_of(variable | {"isRequired": True, "variables": {}}, match[1]) or ""

    return _VARIABLE.sub(value_of_variable, text)
