"""`hive session new`, `attach` and `rename`."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import trio
from msgspec.structs import replace

from hive_protocol.draft import Draft
from hive_protocol.projections.board import TodoState
from hive_protocol.projections.sessions import Session, SessionCreated, SessionDeleted, SessionRenamed, Strategy
from hive_protocol.projections.todos import Holder
from hived.api.agents import Attachment
from hived.api.caller import Caller
from hived.api.environment import Environment
from hived.api.errors import HiveError
from hived.api.sessions import AttachSession, GetSessionProgress, NewSession, RenameSession, SessionReport
from hived.base.git.command import without_credentials
from hived.base.git.names import located
from hived.base.git.repository import Repository
from hived.core.config.projects import Configs
from hived.core.device.device import Device
from hived.core.device.ids import new_id
from hived.core.log.log import now_ms
from hived.core.log.writer import Writer
from hived.work.agents.feature import AgentsFeature
from hived.work.agents.launching import require_short
from hived.work.sessions import rules
from hived.work.sessions.clones import Clones
from hived.work.sessions.likeness import checkout_of
from hived.work.sessions.listing import SessionReports
from hived.work.sessions.preparing import Beginning, ClonePreparation
from hived.work.sessions.store import LocalSession, SessionRecord, SessionStore, slug_of
from hived.work.sessions.windows import Plan, SessionWindows
from hived.work.todos.feature import TodosFeature
from hived.work.todos.reports import brief


class SessionStarter:
    def __init__(
        self,
        writer: Writer,
        device: Device,
        configs: Configs,
        session_store: SessionStore,
        clones: Clones,
        preparation: ClonePreparation,
        windows: SessionWindows,
        listing: SessionReports,
        agents: AgentsFeature,
        todos: TodosFeature,
    ) -> None:
        self._todos = todos
        self._writer = writer
        self._mask = self._writer.screen.mask
        self._preparation = preparation
        self._terminals = device.terminals
        self._configs = configs
        self._session_store = session_store
        self._clones = clones
        self._windows = windows
        self._listing = listing
        self._agent_store = agents.store
        self._panes = agents.panes
        self._tmux = agents.tmux
        self._progress: dict[str, str] = {}

    @NewSession.handler
    async def new(self, caller: Caller, request: NewSession) -> SessionReport:
        if request.here and (request.remote or request.base or request.branch):
            raise HiveError("--here makes no clone", "leave out --remote, --base and --branch")
        beginning, notes = Beginning(request.base, bool(request.branch)), []
        if request.todo:
            todo = await self._todos.todos.linkable(caller.require_project(), request.todo)
            request.todo, beginning = todo.id, continuing(todo, request) or beginning
            notes += [f"the todo {todo.id} still waits for {id}" for id in self._todos.board().waiting_for(todo)]
        require_short(self._first_prompt(request))
        has_windows = bool(request.prompt or request.todo or request.harness or not request.here)
        made = await self.create(caller, request, beginning, has_windows=has_windows)
        made["notes"] += notes
        return made

    def _first_prompt(self, request: NewSession) -> str:
        briefs = (
            [brief(self._todos.board(), self._todos.todos.get(request.todo), self._writer.key)] if request.todo else []
        )
        return "\n\n".join(filter(None, [*briefs, request.prompt]))

    async def create_bare(self, caller: Caller, name: str, todo: str | None = None) -> SessionReport:
        """Make a session on the checkout's own commit, which has no tmux session until someone attaches."""
        checkout = Repository(caller.require_project(), self._terminals.of_caller(caller).variables())
        beginning = Beginning(await checkout.branch(), commit=await checkout.commit_of("HEAD"))
        return await self.create(caller, NewSession(name=name, todo=todo), beginning, has_windows=False)

    async def create(
        self, caller: Caller, request: NewSession, beginning: Beginning, *, has_windows: bool
    ) -> SessionReport:
        project, environment, name = caller.require_project(), self._terminals.of_caller(caller), request.name
        person = Repository(project, environment.variables(), lambda line: self._progress.update({name: line}))
        url = await _source(person, request.remote, is_needed=not request.here)
        plan = await self._windows.plan(project, url, environment, request.harness) if has_windows else []
        if request.prompt and not any(program for _, program in plan):
            raise HiveError(
                "no window runs an agent to take the prompt", "add --harness, or give one an agent in .hive/config.toml"
            )
        rule, id = await rules.rule_for(await self._configs.of(project), url), new_id()

        def claim(draft: Draft) -> None:
            if request.todo:
                holder, giver = Holder(session=id, name=self._mask(name)), self._todos.assignees.holder(caller)
                self._todos.claims.take_over(draft, request.todo, holder, giver)

        self._session_store.require_free(name)
        self._writer.rehearse(claim)
        shown, mask = without_credentials(url), self._mask
        strategy: Strategy = "here" if request.here else rule.clone_strategy or "full"
        branch = "" if request.here else self._free_branch(url, request.branch) or f"{slug_of(mask(name))}-{id}"
        session = Session(id, mask(name), mask(shown), strategy, branch, now_ms())
        async with self._session_store.holding(id, name):
            draft = SessionRecord(
                str(project),
                url,
                None,
                0,
                "",
                branch,
                harness=request.harness,
                opens_in=await _below_top(person, request),
                base_folder=beginning.base_folder,
                outer=beginning.outer,
                source=beginning.source,
            )
            place, spare = await self._reserve(session, draft, name)
            try:
                notes = [] if request.here else await self._preparation.prepare(session, rule, beginning, person)
                self._writer.rehearse(claim)  # cloning takes a while
                await self._open(session, plan, self._first_prompt(request), spare, environment, claim)
            except BaseException:
                with trio.CancelScope(shield=True):
                    await self._abandon(session, place)
                raise
            finally:
                self._progress.pop(name, None)
        return await self._listing.one(id, notes + await self._configs.caveat(project))

    async def _reserve(
        self, session: Session, draft: SessionRecord, name: str
    ) -> tuple[SessionRecord, LocalSession | None]:
        """Reserve a folder, a port and a slug. Also returns the recycled session whose clone is taken over."""
        store, url = self._session_store, draft.url
        async with store.reserving():
            spares = (own for own in store.all("recycled") if store.is_reusable(own.place) and own.place.url == url)
            free = (own for own in spares if own.session.id not in store.busy and session.strategy == "full")
            spare = next(free, None)
            folder = spare.place.folder if spare else store.new_folder(slug_of(Path(without_credentials(url)).stem))
            port, slug = store.free_port(), store.free_slug(session.id, name)
            place = replace(draft, folder=None if session.strategy == "here" else folder, port=port, slug=slug)
            emptied = {spare.session.id: replace(spare.place, folder=None, is_spare=False)} if spare else {}
            await store.put({session.id: place, **emptied})
        return place, spare

    @GetSessionProgress.handler
    async def progress(self, caller: Caller, request: GetSessionProgress) -> str:
        return self._progress.get(request.name, "")

    async def _open(
        self,
        session: Session,
        plan: Plan,
        prompt: str,
        spare: LocalSession | None,
        environment: Environment,
        claim: Callable[[Draft], None],
    ) -> None:
        def record(draft: Draft) -> None:
            claim(draft)
            if spare:
                draft.append(SessionDeleted(spare.session))
            draft.append(SessionCreated(session))
            self._agent_store.announce(draft, agents)

        with trio.CancelScope(shield=True):
            agents = (
                await self._windows.open(session, self._session_store.by_id[session.id], plan, environment, prompt)
                if plan
                else []
            )
            await self._writer.append(record)
            await self._session_store.put({session.id: replace(self._session_store.by_id[session.id], is_whole=True)})

    async def _abandon(self, session: Session, place: SessionRecord) -> None:
        with suppress(HiveError):
            await self._windows.end(session.id)
        await self._agent_store.forget(*self._windows.agents(session.id))
        if place.folder:
            path = self._session_store.path(place)  # without which a branch of that name is not this session's
            await self._clones.remove(path, place.url, session.branch if path.exists() else None)
        await self._session_store.put({session.id: None})

    @AttachSession.handler
    async def attach(self, caller: Caller, request: AttachSession) -> Attachment:
        await self._listing.inspect()
        own = self._session_store.mine(request.session, "active")
        if not (panes := await self._panes.labelled(own.session.id)):
            async with self._session_store.holding(own.session.id, own.session.name):
                environment = self._terminals.for_project(caller, Path(own.place.project))
                plan = await self._windows.plan_again(own, environment)
                agents = await self._windows.open(own.session, own.place, plan, environment)
                await self._writer.append(lambda draft: self._agent_store.announce(draft, agents))
                kept = {agent.id for agent in agents}
                old = [r for r in self._windows.agents(own.session.id) if r.shared.role == "window"]
                await self._agent_store.close([record for record in old if record.id not in kept])
                panes = await self._panes.labelled(own.session.id)
        if not panes:
            raise HiveError("the session's windows closed as soon as they opened", "check its rule's commands")
        return Attachment(tmux=self._tmux.words(), target=panes[0].tmux_session, name=panes[0].tmux_name)

    @RenameSession.handler
    async def rename(self, caller: Caller, request: RenameSession) -> SessionReport:
        name = request.name
        own = self._session_store.mine(request.session, "active")
        id = own.session.id

        def rename(draft: Draft) -> None:
            current = self._session_store.own(id, draft)
            if current is None or current.state != "active":
                raise HiveError(f"the session {own.session.name} is no longer active", "see `hive session list`")
            draft.append(SessionRenamed(replace(current.session, name=self._mask(name))))

        if name != own.session.name:
            self._session_store.require_free(name)
            async with self._session_store.holding(id, name):
                await self._writer.append(rename)
                async with self._session_store.reserving():
                    slug = self._session_store.free_slug(id, name)
                    await self._session_store.put({id: replace(own.place, slug=slug)})
                with suppress(HiveError):
                    for pane in (await self._panes.labelled(id))[:1]:
                        free = await self._panes.free_name([slug, f"{slug}-{id}"], id)
                        await self._tmux.run(["rename-session", "-t", pane.tmux_session, free])
        return await self._listing.one(id, [])

    def _free_branch(self, url: str, wanted: str | None) -> str | None:
        branch = wanted and wanted.removeprefix("origin/")
        for own in self._session_store.all("active") if branch else ():
            if (own.place.url, own.session.branch) == (url, branch):
                raise HiveError(
                    f"the session {own.session.name} is on {branch}", f"`hive session attach {own.session.id}` opens it"
                )
        return branch


def continuing(todo: TodoState, request: NewSession) -> Beginning | None:
    if todo.handoff is None:
        return None
    if request.here or request.branch:
        raise HiveError(f"the todo {todo.id} comes with work to continue", "leave out --here and --branch")
    handed = todo.handoff.event
    return Beginning(request.base or handed.base or None, commit=handed.commit, source=handed.session)


async def _source(project: Repository, remote: str | None, *, is_needed: bool) -> str:
    top = await project.top()
    url = remote or await project.remote() or top
    if url is None and is_needed:
        raise HiveError(
            f"{project.folder} is not a git repository", "run `git init` and commit, or give --remote or --here"
        )
    url = url or str(project.folder)
    if url.startswith(("-", "ext::", "fd::")) or re.search(r"[\0-\x1f]", url):
        raise HiveError("that is not the address of a repository", "give a URL or a path")
    return located(url, Path(top or project.folder))


async def _below_top(project: Repository, request: NewSession) -> str:
    """The folder of the checkout in which the person stands."""
    if request.here or not request.folder or not Path(request.folder).is_relative_to(project.folder):
        return ""
    is_elsewhere = request.remote and not await checkout_of(project, request.remote)
    return "" if is_elsewhere else os.path.relpath(request.folder, await project.top() or project.folder)
