"""The official registry's `server.json`, which says how a package is published and leaves the command to us."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from hived.api.errors import HiveError
from hived.clients.manifests.entry import Candidate, read_entry, safe_id
from hived.clients.manifests.references import as_name

_KINDS = {"npm": "npx", "pypi": "uvx", "oci": "docker", "docker": "docker", "nuget": "dnx"}
_PUBLIC = re.compile(r"(https?://)?([\w-]+\.)?((npmjs|pypi|nuget)\.(org|com)|docker\.(io|com))(/.*)?")
_VARIABLE = re.compile(r"(?<![${])\{([\w.-]+)\}")


class _Input(Struct, rename="camel"):
    type: str = "positional"
    name: str = ""
    value: str | int | float | bool | None = None
    default: str | int | float | bool | None = None
    value_hint: str = ""
    format: str = ""
    is_required: bool = False
    is_secret: bool = False
    variables: dict[str, "_Input"] = {}

    def text(self, name: str) -> str:
        """An input's fixed value, or else a reference that each device fills in."""
        if self.value is not None:
            return _fill(_spelled(self.value), self.variables)
        if self.default is not None and not self.is_secret and not re.search("[{}]", str(self.default)):
            return f"${{{name}:-{_spelled(self.default)}}}"
        return f"${{{name}}}" if self.is_required else f"${{{name}:-}}"


class _Remote(Struct, rename="camel"):
    type: str = ""
    transport_type: str = ""
    url: str = ""
    headers: list[_Input] = []
    variables: dict[str, _Input] = {}


class _Package(Struct, rename="camel"):
    registry_type: str = ""
    registry_name: str = ""
    registry_base_url: str = ""
    identifier: str = ""
    name: str = ""
    version: str = ""
    runtime_hint: str = ""
    transport: _Remote | str = "stdio"
    runtime_arguments: list[_Input | str] = []
    package_arguments: list[_Input | str] = []
    environment_variables: list[_Input] = []

    @property
    def kind(self) -> str:
        return (self.registry_type or self.registry_name).lower()

    def is_runnable(self) -> bool:
        transport = self.transport if isinstance(self.transport, str) else self.transport.type
        return self.kind in _KINDS and transport in ("stdio", "") and bool(self.identifier or self.name)


class _Listing(Struct):
    packages: list[_Package] = []
    remotes: list[_Remote] = []


def is_listing(value: object) -> bool:
    return isinstance(value, dict) and any(isinstance(value.get(key), list) for key in ("packages", "remotes"))


def read_listing(name: str, document: object) -> Candidate:
    try:
        listing = msgspec.convert(_camel_cased(document), _Listing)
    except msgspec.ValidationError as error:
        raise HiveError(f"server {name}: {error}", "check it against the registry's schema") from error
    warnings: list[str] = []
    if package := next((package for package in listing.packages if package.is_runnable()), None):
        entry, chosen = _local(package, warnings), f"the {package.kind} package"
    elif listing.remotes:
        remote = min(listing.remotes, key=lambda remote: "sse" in (remote.type, remote.transport_type))
        entry, chosen = _remote(remote), remote.url
    else:
        kinds = ", ".join(package.kind or "unnamed" for package in listing.packages) or "nothing"
        raise HiveError(
            f"server {name} is published as {kinds}, which hive cannot run",
            "hive runs npm, PyPI, OCI and NuGet packages over stdio, and remotes",
        )
    if len(listing.packages) + len(listing.remotes) > 1:
        warnings.append(f"it is published in several ways, and hive took {chosen}")
    candidate = read_entry(name.rpartition("/")[2] or safe_id(name), entry)
    candidate.warnings += [f"{candidate.id}: {warning}" for warning in warnings]
    return candidate


def _local(package: _Package, warnings: list[str]) -> dict[str, Any]:
    env = {variable.name: variable.text(as_name(variable.name)) for variable in package.environment_variables}
    before, after = (
        _words(arguments, warnings) for arguments in (package.runtime_arguments, package.package_arguments)
    )
    # A file in a repository often has a template where its release has the version.
    name = re.sub(r":(\$\{|\{\{|<).*", "", package.identifier or package.name)
    version = package.version if re.fullmatch(r"\w[\w.+-]*", package.version) and package.version != "latest" else ""
    program, registry = _KINDS[package.kind], _own_registry(package.registry_base_url)
    if program == "docker":
        options = [word for word in before if word not in ("run", "-i", "--interactive", "--rm")]
        passed = [word for key in env if not any(o.partition("=")[0] == key for o in options) for word in ("-e", key)]
        tag = f":{version}" if version and not re.search("[:@]", name.rpartition("/")[2]) else ""
        words = ["run", "-i", "--rm", *options, *passed, _in_registry(name, registry) + tag, *after]
    else:
        yes = ["-y"] if program == "npx" and not {"-y", "--yes"} & set(before) else []
        # With `--from` or `--package` the arguments name the package, and end with the program in it.
        is_named = len(before) > 2 and {"--from", "--package", "-p"} & set(before) and not before[-2].startswith("-")
        target = [] if is_named and not before[-1].startswith("-") else [f"{name}@{version}" if version else name]
        source = _source(program, registry) if registry else []
        words = [*yes, *source, *before, *target, *(["--yes", "--"] if program == "dnx" else []), *after]
    if package.runtime_hint not in ("", program):
        warnings.append(f"it suggests {package.runtime_hint}, and hive runs it with {program}")
    return {"command": program, "args": words, "env": env}


def _own_registry(url: str) -> str:
    """Empty for the one that its runner uses anyway, which a company's mirror may stand in for."""
    url = url.strip().rstrip("/")
    if url and not re.fullmatch(r"(https?://)?[^\s/-][^\s]*", url):
        raise HiveError(f"{url} is not a registry's address", "correct registryBaseUrl")
    return "" if _PUBLIC.fullmatch(url.lower()) else url


def _source(program: str, registry: str) -> list[str]:
    if program == "uvx":
        # Not --index, after which a name that is missing there would be fetched from the public registry.
        return [f"--default-index={registry if 'simple' in registry.rpartition('/')[2] else f'{registry}/simple'}"]
    return [f"--registry={registry}"] if program == "npx" else [f"--source={registry}"]


def _in_registry(image: str, registry: str) -> str:
    host, slash, _ = image.partition("/")
    has_host = slash and re.search("[.:]|^localhost$", host)
    return image if has_host or not registry else f"{registry.rpartition('://')[2]}/{image}"


def _remote(remote: _Remote) -> dict[str, Any]:
    headers = {header.name: header.text(as_name(header.name)) for header in remote.headers}
    return {
        "type": remote.type or remote.transport_type or None,
        "url": _fill(remote.url, remote.variables),
        "headers": headers,
    }


def _words(arguments: list[_Input | str], warnings: list[str]) -> list[str]:
    words = []
    for argument in arguments:
        if isinstance(argument, str):
            words.append(argument)
            continue
        name, given = (
            argument.name or argument.value_hint,
            argument.default if argument.value is None else argument.value,
        )
        flag = [name if name.startswith("-") else f"--{name}"] if argument.type == "named" else []
        if flag and (argument.format == "boolean" or (given is None and name in ("-y", "--yes", "-i", "--rm"))):
            words += (
                flag
                if _spelled(given) == "true" or (given is None and (argument.is_required or not argument.format))
                else []
            )
        elif argument.is_required and argument.value is None:
            # Its default is an example, such as a path on its author's machine.
            variable = as_name(name or "argument")
            words += [*flag, f"${{{variable}}}"]
            example = "" if given is None else f", such as {given}"
            warnings.append(f"it needs {variable}{example}, which `hive mcp enable` asks for")
        elif given is not None:
            words += [*flag, _fill(_spelled(given), argument.variables)]
        else:
            warnings.append(f"the optional argument {name} is left out; `hive mcp override` can add it")
    return words


def _fill(text: str, variables: dict[str, _Input]) -> str:
    def reference(match: re.Match[str]) -> str:
        if match[1] not in variables:
            return match[0]
        return msgspec.structs.replace(variables[match[1]], is_required=True).text(as_name(match[1]))

    return _VARIABLE.sub(reference, text)


def _spelled(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _camel_cased(value: Any, are_names: bool = False) -> Any:
    """Before September 2025 the keys were in snake case."""
    if isinstance(value, list):
        return [_camel_cased(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key if are_names else re.sub("_(.)", lambda match: match[1].upper(), key): _camel_cased(
            item, key == "variables"
        )
        for key, item in value.items()
        if item is not None
    }
