"""What a project's `config.toml` asks for, as the item `config`: its servers, and its guarded settings."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from hive_protocol.commit import Class
from hive_protocol.projections import SETTINGS
from hive_protocol.projections.catalog import Definition, McpInstalled
from hived.api.errors import HiveError
from hived.commands import Caller
from hived.core.approvals.request import ApprovalRequest
from hived.core.config.projects import FILE, Configs
from hived.core.config.schema import Config
from hived.core.device.device import Device
from hived.core.log.writer import Writer, paced
from hived.features.servers import launches
from hived.features.servers.catalog import Catalog
from hived.features.servers.definitions import diff, difference, lines
from hived.features.servers.manifests.entry import Candidate, read_entry
from hived.features.servers.redaction import Redaction
from hived.features.servers.servers import Servers
from hived.features.servers.switches import ServerSwitches


class ConfigProposals:
    def __init__(
        self,
        writer: Writer,
        device: Device,
        configs: Configs,
        servers: Servers,
        catalog: Catalog,
        switches: ServerSwitches,
    ) -> None:
        self._log = writer.log
        self._device = device
        self._configs = configs
        self._servers = servers
        self._catalog = catalog
        self._switches = switches
        self._seen: set[tuple[str, str]] = set()
        """Every definition that was ever installed. State has only the latest, so this comes from the log."""
        self._seen_to = 0

    async def catch_up(self) -> None:
        if any(self._configs.reading(project).wanted.mcp_servers for project in self._device.projects()):
            await paced(self._scan())

    def waiting(self) -> Iterator[ApprovalRequest]:
        for project in self._device.projects():
            reading, proposed = self._configs.reading(project), self._proposed(project)
            shown = [self._preview(candidate) for candidate in proposed]
            if reading.wanted != reading.active:
                shown.append(
                    f"These settings would take effect:\n{diff(_lines(reading.active), _lines(reading.wanted))}"
                )
            if shown:
                wishes = [f"the server {c.id}" for c in proposed] + ["new settings"] * (
                    reading.wanted != reading.active
                )
                grant = functools.partial(self._grant, project, reading.wanted, proposed)
                yield ApprovalRequest(
                    "config", f"{project / FILE} proposes {', '.join(wishes)}", "\n".join(shown), grant, project=project
                )

    def problems(self, project: Path) -> list[str]:
        return self._read(project)[1]

    def _read(self, project: Path) -> tuple[list[Candidate], list[str]]:
        candidates, problems = dict[str, Candidate](), list[str]()
        for entry in self._configs.reading(project).wanted.mcp_servers:
            try:
                if not (name := {key.lower(): value for key, value in entry.items()}.get("id")):
                    raise HiveError("one of mcp_servers has no id")
                candidate = read_entry(str(name), entry)
                if candidates.setdefault(candidate.id, candidate) is not candidate:
                    raise HiveError(f"server {name} is given twice, and the first counts")
                problems += candidate.warnings
            except HiveError as error:
                problems.append(error.message)
        return list(candidates.values()), [f"{project / FILE}: {problem}" for problem in problems]

    def _proposed(self, project: Path) -> list[Candidate]:
        if candidates := self._read(project)[0]:
            for _ in self._scan():
                pass
        return [c for c in candidates if (c.id, self._shared(c).fingerprint()) not in self._seen]

    def _scan(self) -> Iterator[None]:
        for row in self._log.store.rows(self._seen_to + 1, classes=[Class.STATE]):
            if row.end > self._log.position:
                return
            commit = row.stored.commit
            if b"mcp.installed" in (commit.packed.body or b""):
                installs = (event for event in SETTINGS.read(commit.records) if isinstance(event, McpInstalled))
                self._seen.update((event.server, event.definition.fingerprint()) for event in installs)
            self._seen_to = max(self._seen_to, row.end)
            yield
        self._seen_to = self._log.position

    def _shared(self, candidate: Candidate) -> Definition:
        return Redaction(candidate.definition, (), self._device.secrets.known()).definition

    def _preview(self, candidate: Candidate) -> str:
        new, old = self._shared(candidate), self._servers.find(candidate.id)
        fate = "replaced" if old else "installed"
        shown = [f"{candidate.id} would be {fate} for the team{', and run here' * new.autoload}:"]
        shown += [difference(old.definition, new)] if old else [f"  {line}" for line in lines(new)]
        names = launches.sources(candidate.id, new, self._device.secrets)
        return "\n".join(shown + [f"It would receive {name}." for name in names])

    async def _grant(self, project: Path, wanted: Config, proposed: list[Candidate], folder: Path | None) -> list[str]:
        caller, notes = Caller(project), []
        if proposed:
            await self._catalog.add_all(caller, proposed, (), local=False, yes=True)
        self._configs.approve(project, wanted)
        for candidate in proposed:
            if candidate.definition.autoload:
                notes += (await self._switches.enable(caller, id=candidate.id))["notes"]
            else:
                notes.append(f"`hive mcp enable {candidate.id}` turns it on")
        return notes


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
