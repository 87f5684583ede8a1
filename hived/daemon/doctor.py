"""`hive doctor`. It runs in the daemon, because what matters is what the daemon can find and reach."""

import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import trio

from hived import reports
from hived.api.errors import HiveError
from hived.commands import Caller, command
from hived.core.config.projects import Configs
from hived.core.device.device import Device
from hived.core.wording import counted
from hived.daemon.status import StatusCommands
from hived.features.agents import programs
from hived.features.clients.connecting import ClientRegistration
from hived.features.clients.known import CONNECTABLE, ClientFile, read_client_files
from hived.features.history.verify import Verify
from hived.features.servers import launches
from hived.features.servers.servers import Servers
from hived.features.team.peers import Peers

Findings = Iterator[reports.FindingReport]
OLDEST = {"git": ("--version", (2, 31), "sessions and the council"), "tmux": ("-V", (3, 2), "sessions and crews")}
DIAL_S = 10
_FIND_IT = "then run `hive up` in a terminal that finds it"


def _ok(check: str, detail: str) -> reports.FindingReport:
    return reports.FindingReport(check=check, level="ok", detail=detail, fix="")


def _found(
    check: str, detail: str, fix: str, level: Literal["warning", "problem"] = "warning"
) -> reports.FindingReport:
    return reports.FindingReport(check=check, level=level, detail=detail, fix=fix)


class Doctor:
    def __init__(
        self,
        device: Device,
        configs: Configs,
        servers: Servers,
        connecting: ClientRegistration,
        peers: Peers,
        verify: Verify,
        status: StatusCommands,
    ) -> None:
        self._device = device
        self._configs = configs
        self._servers = servers
        self._connecting = connecting
        self._peers = peers
        self._verify = verify
        self._status = status

    @command("doctor")
    async def examine(self, caller: Caller) -> list[reports.FindingReport]:
        with suppress(HiveError):
            await self._peers.sync(caller, timeout=DIAL_S)
        status, verified = await self._status.status(caller), await self._verify.verify(caller)
        files = await read_client_files(caller.project, Path.home())
        damage = [_found("log", problem, "run `hive verify --repair`", "problem") for problem in verified["problems"]]
        return [
            *[await _version(program) for program in OLDEST],
            *self._agents(caller),
            *(list(self._permissions()) or [_ok("permissions", "keys and secrets are yours alone")]),
            *(damage or [_ok("log", f"{counted(verified['events'], 'event')} verified")]),
            *(list(self._unusable(caller, status)) or [_ok("servers", "no enabled server lacks anything")]),
            *(list(self._bypasses(caller, files)) or [_ok("clients", "none bypasses the gateway")]),
            *map(_reachability, status["peers"] if status["role"] else ()),
            *(
                _found("status", *_services(text), "warning" if status["role"] else "problem")
                for text in status["warnings"]
            ),
        ]

    def _agents(self, caller: Caller) -> Findings:
        agents = self._configs.of(caller.project).agents
        for name in dict.fromkeys([agents.default, *agents.allow, *agents.profiles]) if caller.project else ():
            try:
                program = programs.resolve(agents, programs.named(agents, name), name, caller.require_project())
                programs.require_installed(program)
                yield _ok("agents", f"{name} is {shutil.which(program.words[0])}")
            except HiveError as error:
                yield _found("agents", f"{name}: {error.message}", error.hint)

    def _permissions(self) -> Findings:
        folder = self._device.folder
        for path in (folder.home.path, folder.path, folder.key, folder.secrets, folder.database):
            if path.exists() and path.stat().st_mode & 0o077:
                yield _found("permissions", f"other users can reach {path}", f"run `chmod go= {path}`", "problem")
        if (key := folder.home.recovery_key(folder.workspace)).exists():
            yield _found("permissions", "the recovery key is still on this device", f"move {key} somewhere safe")

    def _unusable(self, caller: Caller, status: reports.Status) -> Findings:
        for id, reason in status["mcp"]["problems"].items():
            server = self._servers.get(id)
            if not self._servers.is_approved(server):
                yield _found("servers", f"{id} waits for your approval", reason)
            elif lacking := launches.missing(id, self._servers.runnable(server), self._device.secrets):
                error = launches.unset(id, lacking)
                yield _found("secrets", f"{id}: {error.message}", error.hint, "problem")
            else:
                yield _found("servers", *_services(f"{id}: {reason}"), "problem")

    def _bypasses(self, caller: Caller, files: list[ClientFile]) -> Findings:
        for found in files:
            is_movable = found.client in CONNECTABLE and found.path == Path(
                caller.project or "", CONNECTABLE[found.client].file
            )
            if names := self._connecting.bypassing(found):
                fix = f"run `hive connect {found.client}`" if is_movable else "remove the entry there"
                yield _found("clients", f"{found.path} reaches {', '.join(names)} without trust checks", fix, "problem")


async def _version(program: str) -> reports.FindingReport:
    flag, oldest, needed_for = OLDEST[program]
    fix = f"install {program} {oldest[0]}.{oldest[1]} or newer, {_FIND_IT}"
    if not shutil.which(program):
        return _found(program, f"it was not found, and {needed_for} need it", fix)
    said = (await trio.run_process([program, flag], capture_stdout=True, check=False)).stdout.decode(errors="replace")
    if (number := re.search(r"(\d+)\.(\d+)", said)) and (int(number[1]), int(number[2])) < oldest:
        return _found(program, f"{said.strip()} is too old for {needed_for}", fix)
    return _ok(program, said.strip())


def _reachability(peer: reports.Peer) -> reports.FindingReport:
    if peer["connected"]:
        return _ok("peers", f"{peer['name']} is connected")
    dialling = "check that its daemon is up, and that no firewall is in the way"
    waiting = "if no hub relays for it, run `hive peers listen HOST:PORT` on one of you"
    return _found("peers", f"{peer['name']}: {peer['reason']}", dialling if peer["addresses"] else waiting)


def _services(sentence: str) -> tuple[str, str]:
    """A message and its hint, from `HiveError.sentence`."""
    detail, _, fix = sentence.rpartition("; ")
    return (detail, fix) if detail else (fix, "put that right, and run `hive doctor` again")
