"""`hive mcp import`: the servers that this device's clients already have."""

import re
from dataclasses import replace
from pathlib import Path

from hived.api.caller import Caller
from hived.api.clients import Discovered, DiscoverServers, Discovery, ImportServers
from hived.api.errors import ConfirmationError, HiveError, nearest
from hived.api.servers import Installation
from hived.core.device.secrets import Secrets
from hived.core.wording import bulleted, counted
from hived.features.clients.known import read_client_files
from hived.features.servers.catalog import Catalog
from hived.features.servers.manifests import Candidate
from hived.features.servers.redaction import Redaction
from hived.features.servers.references import texts_in
from hived.features.servers.servers import Servers

_LOCAL_PATH = re.compile(r"(?:^|(?<=[=\s]))(?:/(?!(?:usr/)?bin/|dev/|tmp/?(?!\S))\w|[A-Za-z]:[\\/])\S*")


class ServerImport:
    def __init__(self, catalog: Catalog, servers: Servers, secrets: Secrets) -> None:
        self._catalog = catalog
        self._servers = servers
        self._secrets = secrets

    @DiscoverServers.handler
    async def discover(self, caller: Caller, request: DiscoverServers) -> Discovery:
        found, problems = await self._find(caller, Path(request.home))
        return Discovery(servers=[report for _, report in found.values()], warnings=problems)

    @ImportServers.handler
    async def import_servers(self, caller: Caller, request: ImportServers) -> Installation:
        local = request.local
        found, problems = await self._find(caller, Path(request.home))
        if unknown := set(request.ids) - found.keys():
            raise HiveError(
                f"no client here has a server {min(unknown)}",
                nearest(min(unknown), found, "see `hive mcp import --list`"),
            )
        chosen = [found[id] for id in dict.fromkeys(request.ids)] or [
            pair for pair in found.values() if not pair[1]["installed"]
        ]
        if chosen and not request.yes:
            lines = [f"{r['id']} from {r['path']}: {r['target']}" for _, r in chosen] + _warnings(chosen, local)
            whom = "on this device" if local else "for the team"
            preview = f"These would be installed {whom}, disabled:\n{bulleted(lines, len(lines))}"
            raise ConfirmationError(f"importing {counted(len(chosen), 'server')} needs confirmation", preview=preview)
        installation = await self._catalog.add_all(caller, [candidate for candidate, _ in chosen], (), local, False)
        installation["warnings"] += problems + _warnings(chosen, local)
        return installation

    async def _find(self, caller: Caller, home: Path) -> tuple[dict[str, tuple[Candidate, Discovered]], list[str]]:
        files = await read_client_files(caller.project, home)
        found: dict[str, tuple[Candidate, Discovered]] = {}
        for file in files:
            for candidate in file.candidates:
                shared = Redaction(candidate.definition, (), self._secrets.known()).definition
                for id in (candidate.id, f"{candidate.id[:40]}-{file.client}", f"{candidate.id[:40]}-{len(found)}"):
                    existing = self._servers.find(id)
                    if id in found and found[id][0].definition == candidate.definition:
                        break
                    if id not in found and (not existing or existing.definition == shared):
                        paths = [path for text in texts_in(shared) for path in _LOCAL_PATH.findall(text)]
                        report = Discovered(
                            id=id,
                            client=file.client,
                            path=str(file.path),
                            target=shared.target(),
                            local_paths=paths,
                            installed=bool(existing),
                        )
                        found[id] = replace(candidate, id=id), report
                        break
        return found, [problem for file in files for problem in file.problems]


def _warnings(chosen: list[tuple[Candidate, Discovered]], local: bool) -> list[str]:
    return [
        f"{report['id']} names {', '.join(report['local_paths'])}, which may exist only on this machine: "
        "teammates can run `hive mcp override`, or you can import it with --local"
        for _, report in chosen
        if report["local_paths"] and not local
    ]
