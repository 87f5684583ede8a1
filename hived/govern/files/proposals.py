"""What a project's `config.toml` asks for, as the item `config`: its servers, and its guarded settings."""

import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import tomli_w
import trio

from hive_protocol.commit import Class
from hive_protocol.projections import SETTINGS
from hive_protocol.projections.catalog import Definition, McpInstalled
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.api.servers import EnableServer
from hived.clients.manifests.entry import Candidate, read_entry
from hived.clients.manifests.references import names_in
from hived.clients.manifests.shapes import SERVERS
from hived.core.approvals.request import ApprovalRequest
from hived.core.config.projects import FILE, ConfigReading
from hived.core.config.reading import WARNINGS
from hived.core.config.schema import Config
from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.core.runtime.pacing import paced
from hived.govern.servers.definitions import diff, difference, lines
from hived.govern.servers.feature import ServersFeature
from hived.govern.servers.launches import FOLDER
from hived.govern.servers.redaction import Redaction


class _Proposal(NamedTuple):
    candidate: Candidate
    shared: Definition
    """This is the definition without its secrets."""
    fingerprint: str


class _Wishes(NamedTuple):
    """What one reading of a file asks for."""

    reading: ConfigReading
    secrets_version: int
    servers: list[_Proposal]
    settings: str
    """The difference from what is in force."""
    problems: list[str]


class ConfigProposals:
    def __init__(self, core: Core, servers: ServersFeature) -> None:
        self._log = core.writer.log
        self._device = core.device
        self._secrets = core.device.secrets
        self._changes = core.changes
        self._configs = core.configs
        self._servers = servers.servers
        self._catalog = servers.catalog
        self._switches = servers.switches
        self._wishes: dict[Path, _Wishes] = {}
        self._seen: set[tuple[str, str]] = set()
        """Every definition that was ever installed. State has only the latest, so this comes from the log."""
        self._seen_to = 0
        self._scanning = trio.Lock()

    async def waiting(self) -> list[ApprovalRequest]:
        return [request for project in self._device.projects() if (request := await self._request(project))]

    async def problems(self, project: Path) -> list[str]:
        wishes = await self._wishes_of(project)
        drift = [text for proposal in await self._among_seen(wishes, is_seen=True) if (text := self._drift(proposal))]
        return [f"{project / FILE}: {problem}" for problem in wishes.problems + drift[:WARNINGS]]

    def _drift(self, proposal: _Proposal) -> str | None:
        """A definition that the team has had is not proposed again, or an old branch would undo every later change."""
        id = proposal.candidate.id
        if (server := self._servers.find(id)) is None or server.definition == proposal.shared:
            return None
        return (
            f"its {id} is an earlier definition, and not the one in force (see `hive mcp show {id}`); "
            f"update the file, or go back to it with `hive mcp install {FILE} --id {id}`"
        )

    async def _among_seen(self, wishes: _Wishes, *, is_seen: bool) -> list[_Proposal]:
        if wishes.servers:
            async with self._scanning:
                await paced(self._scan())
        return [one for one in wishes.servers if ((one.candidate.id, one.fingerprint) in self._seen) == is_seen]

    async def _request(self, project: Path) -> ApprovalRequest | None:
        wishes = await self._wishes_of(project)
        proposed = await self._among_seen(wishes, is_seen=False)
        shown = await paced(map(self._preview, proposed))
        named = [f"the server {one.candidate.id}" for one in proposed]
        if wishes.settings:
            shown.append(f"These settings would take effect:\n{wishes.settings}")
            named.append("new settings")
        grant = functools.partial(self._grant, project, wishes.reading.wanted, [one.candidate for one in proposed])
        summary = f"{project / FILE} proposes {', '.join(named)}"
        return ApprovalRequest("config", summary, "\n".join(shown), grant, project=project) if shown else None

    async def _wishes_of(self, project: Path) -> _Wishes:
        reading, version = await self._configs.reading(project), self._changes.version([Topic.SECRETS])
        wishes = self._wishes.get(project)
        if wishes is None or wishes.reading is not reading or wishes.secrets_version != version:
            wishes = await trio.to_thread.run_sync(
                _read, reading, version, self._secrets.known(), abandon_on_cancel=True
            )
            self._wishes[project] = wishes
        return wishes

    def _scan(self) -> Iterator[None]:
        for row in self._log.store.rows(self._seen_to + 1, classes=[Class.STATE]):
            if row.end > self._log.position:
                return
            commit = row.commit
            if b"mcp.installed" in (commit.packed.body or b""):
                installs = (event for event in SETTINGS.read(commit.records) if isinstance(event, McpInstalled))
                self._seen.update((event.server, event.definition.fingerprint()) for event in installs)
            self._seen_to = max(self._seen_to, row.end)
            yield
        self._seen_to = self._log.position

    def _preview(self, proposal: _Proposal) -> str:
        id, new = proposal.candidate.id, proposal.shared
        old = self._servers.find(id)
        running = ", and run here" if new.autoload else ""
        shown = [f"{id} would be {'replaced' if old else 'installed'} for the team{running}:"]
        shown += [difference(old.definition, new)] if old else [f"  {line}" for line in lines(new)]
        return "\n".join(shown + [f"It would receive {name}." for name in names_in(new) if name != FOLDER])

    async def _grant(self, project: Path, wanted: Config, proposed: list[Candidate], approver: Caller) -> list[str]:
        caller, notes = Caller(project, environment=self._device.terminals.for_project(approver, project)), []
        if proposed:
            await self._catalog.add_all(caller, proposed, (), local=False, yes=True)
        await self._configs.approve(project, wanted)
        for candidate in proposed:
            if candidate.definition.autoload:
                notes += (await self._switches.enable(caller, EnableServer(id=candidate.id)))["notes"]
            else:
                notes.append(f"`hive mcp enable {candidate.id}` turns it on")
        return notes


def _read(reading: ConfigReading, secrets_version: int, known: Mapping[str, str]) -> _Wishes:
    proposals, entries = dict[str, _Proposal](), reading.wanted.mcp_servers
    problems = [f"only the first {SERVERS} of mcp_servers count"] if len(entries) > SERVERS else []
    for entry in entries[:SERVERS]:
        try:
            if not (name := {key.lower(): value for key, value in entry.items()}.get("id")):
                raise HiveError("one of mcp_servers has no id")
            if (candidate := read_entry(str(name), entry)).id in proposals:
                raise HiveError(f"server {name} is given twice, and the first counts")
            shared = Redaction(candidate.definition, (), known).definition
            proposals[candidate.id] = _Proposal(candidate, shared, shared.fingerprint())
            problems += candidate.warnings
        except HiveError as error:
            problems.append(error.message)
        except (RecursionError, OverflowError) as error:
            problems.append(f"one of mcp_servers cannot be read: {error}")
    settings = diff(_lines(reading.active), _lines(reading.wanted)) if reading.wanted != reading.active else ""
    return _Wishes(reading, secrets_version, list(proposals.values()), settings, problems[:WARNINGS])


def _lines(config: Config) -> list[str]:
    """The settings that differ from the defaults, as TOML."""

    def pruned(value: Any) -> Any:
        if isinstance(value, msgspec.Struct):
            fields = [(f, getattr(value, f.name)) for f in msgspec.structs.fields(value) if f.name != "mcp_servers"]
            defaults = {
                f.name: f.default if f.default_factory is msgspec.NODEFAULT else f.default_factory() for f, _ in fields
            }
            return {f.name: pruned(item) for f, item in fields if item != defaults[f.name]}
        if isinstance(value, dict):
            return {key: pruned(item) for key, item in value.items()}
        return [pruned(item) for item in value] if isinstance(value, tuple) else value

    return [line for line in tomli_w.dumps(pruned(config)).split("\n") if line]
