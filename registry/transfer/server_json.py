"""Reading a server as the official MCP registry's server.json describes it.

Earlier versions of the format spell their keys with underscores, which `Members` reads too.
"""

import re
from typing import Any

from registry.lib.jsontext import storable
from registry.protocol import as_object
from registry.transfer.entries import BadEntry, Entry, as_text
from registry.transfer.members import Members, folded, listed

# The member of _meta in which an MCP registry gives a server's status.
OFFICIAL = "io.modelcontextprotocol.registry/official"

_RUNNERS = {
    "npm": ["npx", "-y"],
    "pypi": ["uvx"],
    "oci": ["docker", "run", "-i", "--rm"],
    "docker": ["docker", "run", "-i", "--rm"],
}
# The runners use these by themselves.
_USUAL_REGISTRIES = ("https://registry.npmjs.org", "https://pypi.org", "https://docker.io")
# In the order of preference. A remote with no type is left to detection.
_TRANSPORTS = {
    "streamablehttp": "streamable-http",
    "streamable": "streamable-http",
    "http": "auto",
    "": "auto",
    "sse": "sse",
}
_TYPE_KEYS = ("type", "transportType")
# An image's name that ends in a tag or a digest.
_PINNED_IMAGE = re.compile(r"[:@][^/]*$")
# The format's own {name}, but not a placeholder's ${name}.
_VARIABLE = re.compile(r"(?<!\$)\{([\w-]+)\}")


def is_description(value: Any, *, may_be_empty: bool = False) -> bool:
    server = Members(value)
    if may_be_empty and "/" in str(server.peek("name")):
        return True
    return any(isinstance(server.peek(key), list) for key in ("packages", "remotes"))


def is_superseded(item: Any) -> bool:
    """Whether an item of the registry's list says that its server has a later version."""
    meta = as_object(as_object(item).get("_meta"))
    return Members(meta.get(OFFICIAL)).peek("isLatest") is False


def fill(entry: Entry, description: Any) -> None:
    """Set the entry's members. A remote is preferred: it needs no program on this machine."""
    server = Members(description)
    # These say what the file is, and configure nothing.
    for name in ("$schema", "name", "version", "_meta"):
        server.take(name)
    if isinstance(server.peek("description"), str):
        entry.members["description"] = storable(server.take_text("description"))[:1000]
    remotes, packages = (_objects(server, key) for key in ("remotes", "packages"))
    usable_remotes = [remote for remote in remotes if _type_of(remote) in _TRANSPORTS]
    inputs = _Inputs()
    if usable_remotes:
        chosen = min(usable_remotes, key=lambda remote: list(_TRANSPORTS).index(_type_of(remote)))
        _fill_from_remote(entry, chosen, inputs)
    elif runnable := list(filter(_is_runnable, packages)):
        chosen = runnable[0]
        _fill_from_package(entry, chosen, inputs)
    else:
        raise BadEntry(
            "It lists no remote URL, and no npm, PyPI or OCI package that runs on stdio."
        )
    entry.left_out += [*server.left_out(), *chosen.left_out()]
    for key, ways in (("remotes", remotes), ("packages", packages)):
        entry.left_out += [f"{key}[{at}]" for at, way in enumerate(ways) if way is not chosen]
    if inputs.left_out:
        entry.warnings.append(f"These optional inputs are not set: {listed(inputs.left_out)}.")


def _objects(holder: Members, key: str) -> list[Members]:
    items = holder.take_list(key) or []
    return [Members(item, f"{key}[{at}].") for at, item in enumerate(items)]


def _type_of(value: Members) -> str:
    return folded(str(value.peek(*_TYPE_KEYS) or ""))


def _registry_of(package: Members) -> str:
    return folded(str(package.peek("registryType", "registryName")))


def _is_runnable(package: Members) -> bool:
    transport = _type_of(Members(package.peek("transport")))
    return _registry_of(package) in _RUNNERS and transport in ("", "stdio")


def _fill_from_remote(entry: Entry, remote: Members, inputs: "_Inputs") -> None:
    url = {"value": remote.take("url"), "variables": remote.take("variables"), "isRequired": True}
    if not url["value"]:
        raise BadEntry("Its remote has no url.")
    entry.members |= {
        "transport": _TRANSPORTS[folded(remote.take_text(*_TYPE_KEYS))],
        "url": inputs.value_of(Members(url), "url"),
        "headers": inputs.by_name(_objects(remote, "headers"), are_headers=True),
        "command": None,
        "env": None,
    }


def _fill_from_package(entry: Entry, package: Members, inputs: "_Inputs") -> None:
    runner = _RUNNERS[_registry_of(package)]
    is_image = runner[0] == "docker"
    package.take("registryType", "registryName")
    package.take("transport")
    if package.peek("runtimeHint") == runner[0]:
        package.take("runtimeHint")
    if str(package.peek("registryBaseUrl")).rstrip("/") in _USUAL_REGISTRIES:
        package.take("registryBaseUrl")
    name = as_text(package.take("identifier", "name"), "A package's identifier").strip()
    version = package.take_text("version")
    if version and not is_image:
        name += f"@{version}"
    elif version and not _PINNED_IMAGE.search(name):
        name += f":{version}"
    env = inputs.by_name(_objects(package, "environmentVariables"))
    command = list(runner)
    if is_image:
        for variable in env:
            command += ["-e", variable]
    of_runner = inputs.arguments(_objects(package, "runtimeArguments"))
    command += [word for word in of_runner if word not in runner]
    command += [name, *inputs.arguments(_objects(package, "packageArguments"))]
    entry.members |= {"transport": "stdio", "command": command, "env": env}
    entry.members |= {"url": None, "headers": None}


def _is_set(described: Members, switch: str) -> bool:
    return str(described.peek(switch)).strip().lower() == "true"


class _Inputs:
    """Finds the values of arguments, headers and variables, and notes those that have none."""

    def __init__(self) -> None:
        self.left_out: list[str] = []

    def arguments(self, arguments: list[Members]) -> list[str]:
        words: list[str] = []
        for argument in arguments:
            flag = argument.take_text("name") if _type_of(argument) == "named" else ""
            name = argument.take_text("valueHint") or flag.lstrip("-") or "argument"
            # A flag with no value is a switch, unless it is described as an input.
            is_input = argument.key_of("value", "default", "description", "format")
            if flag and not is_input and not _is_set(argument, "isRequired"):
                words.append(flag)
            elif (value := self.value_of(argument, name)) is not None:
                words += filter(None, [flag, value])
        return words

    def by_name(self, inputs: list[Members], *, are_headers: bool = False) -> dict[str, str]:
        values = {}
        for described in inputs:
            name = as_text(described.peek("name"), "The name of each header and variable").strip()
            values[name] = self.value_of(described, name, is_header=are_headers)
        return {name: value for name, value in values.items() if value is not None}

    def value_of(self, described: Members, name: str, *, is_header: bool = False) -> str | None:
        """A required input with no value becomes a placeholder. An optional one gives None."""
        is_required = _is_set(described, "isRequired")
        if described.peek("value") is None:
            return self._default_of(described, name, is_required=is_required)
        text = as_text(described.peek("value"), name)
        declared = as_object(described.peek("variables"))
        # By the format's rules, braces around an undeclared name are text. But many files mean
        # an input by them, as in "Bearer {key}", and that must not be sent as it is.
        means_input = is_header or is_required or _is_set(described, "isSecret")
        values = {}
        for variable in _VARIABLE.findall(text):
            if variable in declared or means_input:
                about = Members(declared.get(variable, {"isRequired": True}))
                is_needed = is_required or _is_set(about, "isRequired")
                values[variable] = self._default_of(about, variable, is_required=is_needed)
        if None in values.values():
            return None
        return _VARIABLE.sub(lambda match: values.get(match[1], match[0]) or "", text)

    def _default_of(self, described: Members, name: str, *, is_required: bool) -> str | None:
        if (value := described.peek("value", "default")) is not None:
            return as_text(value, name)
        if is_required:
            return f"${{input:{name}}}"
        self.left_out.append(name)
        return None
