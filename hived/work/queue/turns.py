"""Starting an unattended agent's turn in its session's tmux, and finding out how it ended."""

import json
import shutil
import sys
from pathlib import Path
from typing import Literal, NamedTuple

import trio
from msgspec.structs import replace

from hive_protocol.projections.agents import Agent
from hived.api.environment import Environment
from hived.api.errors import HiveError
from hived.base.sandbox.srt import SrtOutput
from hived.base.tmux import PaneCommand
from hived.base.wording import as_message, printable
from hived.clients.agents.known import LAUNCHERS, progress_in
from hived.core.core import Core
from hived.core.device.ids import new_id
from hived.work.agents import programs
from hived.work.agents.feature import AgentsFeature
from hived.work.agents.programs import Program
from hived.work.agents.store import LocalAgent
from hived.work.queue import turn_program
from hived.work.queue.confining import Confiner, require_confinable
from hived.work.queue.store import Orders, QueuedTask
from hived.work.queue.wording import is_outage
from hived.work.sessions.store import SessionStore

TRY_AGAIN = 75
"""With this status, a program says that its failure will pass."""
REPLY_CHARACTERS = 20_000
_TAIL_BYTES = 1 << 20
_GLANCE_S = 0.03
_LOOK_S = 2.0
_NO_PUSHING = ("url.only-a-landing-pushes://.pushInsteadOf", "")


class TurnEnd(NamedTuple):
    how: Literal["finished", "failed", "outage", "cut", "stopped"]
    text: str = ""


class UnattendedTurns:
    def __init__(self, core: Core, agents: AgentsFeature, sessions: SessionStore, confiner: Confiner) -> None:
        self._writer = core.writer
        self._configs = core.configs
        self._terminals = core.device.terminals
        self._secrets = core.device.secrets
        self._agents = agents
        self._sessions = sessions
        self._confiner = confiner

    async def program(self, project: Path, orders: Orders, environment: Environment, *, reviews: bool) -> Program:
        """Raises unless it can be run as ordered."""
        agents, name = (await self._configs.of(project)).agents, orders.review or "" if reviews else orders.harness
        profile = programs.named(agents, name)
        profile = replace(profile, read_only=False) if reviews else profile  # srt holds a plain program to that.
        program = programs.resolve(agents, profile, name, project, environment)
        if reviews and program.harness:
            program = programs.resolve(agents, replace(profile, read_only=True), name, project, environment)
        elif program.read_only:
            raise HiveError(f"the profile {name} is read-only", "give it as --review, and another as --harness")
        programs.require_installed(program, environment)
        if not (orders.is_unconfined or program.read_only):
            require_confinable(program, environment)
        return program

    async def agent(self, task: QueuedTask, *, reviews: bool = False) -> LocalAgent:
        """The task's agent or reviewer, which is made if need be, and taken back from a person who has attached."""
        store, place, project = self._agents.store, self._sessions.by_id[task.session], Path(task.project)
        own = (
            one for one in store.all() if one.shared.session == task.session and one.is_unattended and not one.is_closed
        )
        record = next((one for one in own if one.shared.read_only == reviews), None)
        if record and record.shared.role == "conversation":
            return record
        if record:
            await self._agents.panes.end(await self._agents.panes.labelled(task.session))
            record = replace(record, shared=replace(record.shared, role="conversation"), is_mid_turn=False)
        else:
            program = await self.program(project, task.orders, self._terminals.of(project), reviews=reviews)
            name = "reviewer" if reviews else program.title
            shared = Agent(new_id(), name, "conversation", program.title, reviews, session=task.session, todo=task.todo)
            record = LocalAgent(
                shared,
                program,
                task.project,
                str(self._sessions.folder(place)),
                program.brief,
                self._sessions.variables(task.session),
                owner=task.todo,
                repository=place.repository,
                is_unattended=True,
            )
        await store.put(record)
        await self._writer.append(lambda draft: store.announce(draft, [record]))
        return record

    async def take(self, task: QueuedTask, record: LocalAgent, prompt: str) -> TurnEnd:
        """Begin the task's turn unless it has begun, and wait for its end. Cancelling this leaves it running."""
        folder = self._agents.store.folder(record) / f"turn-{task.turn}"
        self._agents.monitor.become(record, "working")
        try:
            if not (folder / turn_program.ORDER).exists():
                await self._begin(task, record, prompt, folder)
            while not (folder / turn_program.STATUS).exists() and await self._is_running(record):
                with trio.move_on_after(_LOOK_S):
                    while not (folder / turn_program.STATUS).exists():
                        await trio.sleep(_GLANCE_S)
        finally:
            self._agents.monitor.become(record, "ready")
        return await self._ending(record, folder)

    async def stop(self, task: QueuedTask, record: LocalAgent) -> None:
        await self._agents.panes.end([pane for pane in await self._agents.tmux.panes() if pane.agent == record.id])
        await self._ending(record, self._agents.store.folder(record) / f"turn-{task.turn}")

    async def _is_running(self, record: LocalAgent) -> bool:
        """A tmux that cannot be asked says nothing of the turn, which goes on until its time is up."""
        try:
            return any(pane.agent == record.id and not pane.is_dead for pane in await self._agents.tmux.panes())
        except HiveError:
            return True

    async def _begin(self, task: QueuedTask, record: LocalAgent, prompt: str, folder: Path) -> None:
        environment, harness, panes = self._terminals.of(Path(task.project)), record.program.harness, self._agents.panes
        is_reviewer = record.shared.read_only
        if not (task.orders.is_unconfined or record.program.read_only):
            require_confinable(record.program, environment)
        sandbox = await self._confiner.own_sandbox(task) if harness and not is_reviewer else None
        words, own = await self._agents.launcher.runner_line(record, environment, sandbox=sandbox)
        variables = environment.variables() | own | {"HIVE_TODO": task.todo, "HIVE_ATTEMPT": str(task.attempts)}
        order = {
            "title": f"{record.name}, on attempt {task.attempts} at the todo {task.todo}.",
            "words": words,
            "cwd": record.cwd,
            "env": _without_pushing(variables),
            "harness": harness,
            "confinement": None if harness else await self._confiner.in_srt(task, environment, read_only=is_reviewer),
        }
        for earlier in folder.parent.glob("turn-*"):
            shutil.rmtree(earlier, ignore_errors=True)
        folder.mkdir()
        (folder / turn_program.PROMPT).write_text(f"{as_message(prompt) if harness else prompt}\n", "utf-8", "replace")
        (folder / turn_program.ORDER).write_text(json.dumps(order))
        launch = PaneCommand(
            [sys.executable, "-P", "-m", turn_program.__name__, str(folder)], Path(record.cwd), record.id
        )
        with trio.CancelScope(shield=True):
            if before := await panes.labelled(task.session):
                await panes.add_window(before[0], record.name, launch)
                await panes.end([pane for pane in before if pane.agent == record.id or pane.is_dead])
            else:
                slug, shared = self._sessions.by_id[task.session].slug, environment.variables() | record.env
                await panes.open(task.session, [slug, f"{slug}-{new_id()}"], [(record.name, launch)], shared)

    async def _ending(self, record: LocalAgent, folder: Path) -> TurnEnd:
        harness, status = record.program.harness, folder / turn_program.STATUS
        output, complaints = _tail(folder / turn_program.OUTPUT), _tail(folder / turn_program.COMPLAINTS)
        complaints = SrtOutput("[sandbox]").read(f"{complaints}\n") if "[SandboxDebug]" in complaints else complaints
        threads = (progress_in(harness, line).thread for line in output.splitlines()) if harness else iter(())
        if thread := next(filter(None, threads), None):
            await self._agents.store.set_thread(record, thread)
        if not status.exists():
            return TurnEnd("cut")
        code, text, has_failed = int(status.read_text()), output, False
        if harness:
            try:
                text, _, has_failed = LAUNCHERS[harness].read_reply(output)
            except (ValueError, LookupError, AttributeError):
                text, has_failed = "", True
        if code or has_failed:
            text = (text if harness else f"{text.strip()}\n{complaints}").strip() or complaints or f"status {code}"
        text = self._secrets.mask(printable(text.strip()[-REPLY_CHARACTERS:]))
        if code == turn_program.STOPPED:
            return TurnEnd("stopped")
        if not (code or has_failed):
            await self._agents.store.keep_reply(record, text)
            return TurnEnd("finished", text)
        if record.thread and any(words in complaints + text for words in ("No conversation found", "no rollout found")):
            await self._agents.store.set_thread(record, None)  # It was cut off before its conversation was saved.
            return TurnEnd("cut")
        return TurnEnd("outage" if code == TRY_AGAIN or is_outage(text) else "failed", text)


def _tail(path: Path) -> str:
    if not path.exists():
        return ""
    with path.open("rb") as file:
        first = file.readline(_TAIL_BYTES)
        file.seek(max(file.tell(), path.stat().st_size - _TAIL_BYTES))
        return (first + file.read()).decode(errors="replace")


def _without_pushing(variables: dict[str, str]) -> dict[str, str]:
    """Add a setting of git's that sends every push nowhere."""
    at = int(variables.get("GIT_CONFIG_COUNT") or 0)
    names = (f"GIT_CONFIG_KEY_{at}", f"GIT_CONFIG_VALUE_{at}")
    return variables | dict(zip(names, _NO_PUSHING, strict=True)) | {"GIT_CONFIG_COUNT": str(at + 1)}
