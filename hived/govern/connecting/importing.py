"""`hive mcp import`: the servers that this device's clients already have."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hive_protocol.projections.catalog import Definition
from hived.api.caller import Caller
from hived.api.clients import Discovered, DiscoverServers, Discovery, ImportServers
from hived.api.errors import ConfirmationError, HiveError, nearest
from hived.api.servers import Installation
from hived.base.wording import bulleted, counted
from hived.clients.agents.known import HARNESSES, is_installed
from hived.clients.files import ClientFile, plain_target, texts
from hived.clients.formats import CONNECTABLE, all_files
from hived.clients.manifests.entry import Candidate
from hived.clients.manifests.references import texts_in
from hived.clients.rules import is_limit, rules_in
from hived.core.device.secrets import Secrets
from hived.govern.connecting.limits import ClientLimits, previewed, require_readable
from hived.govern.servers.catalog import Catalog
from hived.govern.servers.redaction import Redaction
from hived.govern.servers.servers import Servers

_LOCAL_PATH = re.compile(r"(?:^|(?<=[=\s]))(?:/(?!(?:usr/)?bin/|dev/|tmp/?(?!\S))\w|[A-Za-z]:[\\/])\S*")


@dataclass
class _Found:
    candidate: Candidate
    shared: Definition
    """This is the definition without its secrets."""
    report: Discovered
    names: list[tuple[str, str]]
    """Each client that has it, with its name there."""


class ServerImport:
    def __init__(self, catalog: Catalog, servers: Servers, secrets: Secrets, limits: ClientLimits) -> None:
        self._catalog = catalog
        self._servers = servers
        self._secrets = secrets
        self._limits = limits

    @DiscoverServers.handler
    async def discover(self, caller: Caller, request: DiscoverServers) -> Discovery:
        files, environment = await all_files(caller, Path(request.home)), caller.environment
        with_files = {
            file.client.name for file in files if file.client.name in HARNESSES or file.candidates or file.gateways
        }
        return Discovery(
            clients=[
                name
                for name in CONNECTABLE
                if name in with_files or (environment and name in HARNESSES and is_installed(name, environment))
            ],
            servers=[one.report for one in self._find(files, caller.project).values()],
            warnings=[problem for file in files for problem in file.problems],
        )

    @ImportServers.handler
    async def import_servers(self, caller: Caller, request: ImportServers) -> Installation:
        local, files = request.local, await all_files(caller, Path(request.home))
        found = self._find(files, caller.project)
        if unknown := set(request.ids) - found.keys():
            hint = nearest(min(unknown), found, "see `hive mcp import --list`")
            raise HiveError(f"no client here has a server {min(unknown)}", hint)
        chosen = [found[id] for id in dict.fromkeys(request.ids)] or [
            one for one in found.values() if not one.report["installed"]
        ]
        ids = {name: one.candidate.id for one in chosen for name in one.names}
        require_readable(file for file in files if file.client.name in dict(ids.keys()))
        limits = await self._limits.missing(caller.project, rules_in(files, ids), is_local=local)
        warnings = [
            f"{one.report['id']} names {', '.join(one.report['local_paths'])}, which may exist only on this machine: "
            "teammates can run `hive mcp override`, or you can import it with --local"
            for one in chosen
            if one.report["local_paths"] and not local
        ]
        if chosen and not request.yes:
            lines = [f"{r['id']} from {r['path']}: {r['target']}" for r in (one.report for one in chosen)] + warnings
            whom = "on this device" if local else "for the team"
            preview = f"These would be installed {whom}, disabled:\n{bulleted(lines, len(lines))}{previewed(limits)}"
            raise ConfirmationError(f"importing {counted(len(chosen), 'server')} needs confirmation", preview=preview)
        # The limits go first, so that no crash can leave a server without them.
        carried = await self._limits.carry(limits)
        installation = await self._catalog.add_all(
            caller, [self._as_installed(one) for one in chosen], (), local, False
        )
        installation["warnings"] += [problem for file in files for problem in file.problems] + warnings + carried
        return installation

    def _as_installed(self, found: _Found) -> Candidate:
        existing, candidate = self._servers.find(found.candidate.id), found.candidate
        carried = tuple(f"{key} is left out" for key in candidate.entry if is_limit(key))
        warnings = [warning for warning in candidate.warnings if not warning.partition(": ")[2].startswith(carried)]
        is_written_otherwise = existing and existing.definition != found.shared
        return replace(
            candidate,
            warnings=warnings,
            definition=existing.definition if existing and is_written_otherwise else candidate.definition,
        )

    def _find(self, files: Sequence[ClientFile], project: Path | None) -> dict[str, _Found]:
        found: dict[str, _Found] = {}
        installed = {server.id: _essence(server.definition) for server in self._servers.all()}
        for file, candidate in ((one, candidate) for one in files for candidate in one.candidates):
            shared = Redaction(candidate.definition, (), self._secrets.known()).definition
            name, essence, stem = (file.client.name, candidate.name), _essence(shared), candidate.id[:40]
            # Two entries that differ only in a secret are two accounts, unless they have one name.
            twins = (
                one
                for one in found.values()
                if _essence(one.shared) == essence
                and (
                    candidate.name in dict(one.names).values()
                    or _essence(one.candidate.definition) == _essence(candidate.definition)
                )
            )
            if twin := next(twins, None):
                twin.names.append(name)
                continue
            same = sorted((id for id in installed if installed[id] == essence), key=lambda id: id != candidate.id)
            free = [id for id in (candidate.id, f"{stem}-{name[0]}", f"{stem}-{len(found)}") if id not in installed]
            if id := next((id for id in (*same, *free) if id not in found), None):
                report = Discovered(
                    id=id,
                    client=file.client.name,
                    path=str(file.path),
                    target=shared.target(),
                    local_paths=[path for text in texts_in(shared) for path in _LOCAL_PATH.findall(text)],
                    installed=id in installed,
                    in_project=project is not None and file.path.is_relative_to(project),
                    disabled=candidate.entry.get("enabled") is False
                    or candidate.entry.get("disabled") is True
                    or any(candidate.name in texts(other.document.get("disabledMcpjsonServers")) for other in files),
                )
                found[id] = _Found(replace(candidate, id=id), shared, report, [name])
        return found


def _essence(definition: Definition) -> object:
    """What makes it this server, however a client writes it."""
    settings = {name: text.replace(":-}", "}") for name, text in (definition.env | definition.headers).items()}
    return plain_target(definition), settings, definition.cwd, definition.auth_token_env
