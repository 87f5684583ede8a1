"""`hive session new`, `attach` and `rename`."""

import re
from contextlib import suppress
from pathlib import Path

import trio
from msgspec.structs import replace

from hive_protocol.draft import Draft
from hive_protocol.projections.sessions import Session, SessionCreated, SessionDeleted, SessionRenamed, Strategy
from hived.api.agents import Attachment
from hived.api.caller import Caller
from hived.api.environment import Environment
from hived.api.errors import HiveError
from hived.api.sessions import AttachSession, GetSessionProgress, NewSession, RenameSession, SessionReport
from hived.core.config.projects import Configs
from hived.core.config.schema import Rule
from hived.core.device.device import Device
from hived.core.device.ids import new_id
from hived.core.git import GitCaller, attempt, remote_of, without_credentials
from hived.core.log.writer import Writer
from hived.features.agents.feature import AgentsFeature
from hived.features.agents.launching import require_short
from hived.features.sessions import rules
from hived.features.sessions.clones import Clones
from hived.features.sessions.listing import SessionReports
from hived.features.sessions.store import LocalSession, SessionRecord, SessionStore, slug_of
from hived.features.sessions.unsaved import tagged_only
from hived.features.sessions.windows import Plan, SessionWindows


class SessionStarter:
    def __init__(
        self,
        writer: Writer,
        device: Device,
        configs: Configs,
        session_store: SessionStore,
        clones: Clones,
        windows: SessionWindows,
        listing: SessionReports,
        agents: AgentsFeature,
    ) -> None:
        self._writer = writer
        self._secrets = device.secrets
        self._processes = device.processes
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
        prompt, here = request.prompt, request.here
        if here and (request.remote or request.base):
            raise HiveError("--here makes no clone", "leave out --remote and --base")
        require_short(prompt)
        project = caller.require_project()
        url = await _source(project, request.remote, is_needed=not here)
        plan = await self._windows.plan(project, url, self._terminals.of_caller(caller)) if prompt or not here else []
        if prompt and not any(program for _, program in plan):
            raise HiveError("no window runs an agent to take the prompt", "give one an agent in .hive/config.toml")
        return await self.create(caller, request.name, url, request.base, plan, prompt, here=here)

    async def create_bare(self, caller: Caller, name: str) -> SessionReport:
        """A clone of the checkout's own commit, with no tmux session until someone attaches."""
        project = caller.require_project()
        head = await attempt(project, "rev-parse", "HEAD")
        top = await attempt(project, "rev-parse", "--show-toplevel")
        return await self.create(caller, name, await _source(project, top, is_needed=True), head, [], "", here=False)

    async def create(
        self, caller: Caller, name: str, url: str, base: str | None, plan: Plan, prompt: str, *, here: bool
    ) -> SessionReport:
        project, environment = caller.require_project(), self._terminals.of_caller(caller)
        rule, id = await rules.rule_for(await self._configs.of(project), url), new_id()
        self._writer.rehearse(lambda draft: None)
        self._session_store.require_free(name)
        shown, mask = without_credentials(url), self._secrets.mask
        strategy: Strategy = "here" if here else rule.clone_strategy or "full"
        session = Session(id, mask(name), mask(shown), strategy, "" if here else f"{slug_of(mask(name))}-{id}")
        async with self._session_store.holding(id, name):
            place, spare = await self._claim(session, project, url, name)
            try:
                notes = [] if here else await self._prepare(session, rule, base, environment, is_reused=bool(spare))
                await self._open(session, plan, prompt, spare, environment)
            except BaseException:
                with trio.CancelScope(shield=True):
                    await self._abandon(session, place)
                raise
            finally:
                self._progress.pop(name, None)
        return await self._listing.one(id, notes + await self._configs.caveat(project))

    async def _claim(
        self, session: Session, project: Path, url: str, name: str
    ) -> tuple[SessionRecord, LocalSession | None]:
        """Its folder, port and slug, and the recycled session whose clone it takes over."""
        store = self._session_store
        async with store.claiming():
            spares = (own for own in store.all("recycled") if store.is_reusable(own.place) and own.place.url == url)
            free = (own for own in spares if own.session.id not in store.busy and session.strategy == "full")
            spare = next(free, None)
            folder = spare.place.folder if spare else store.new_folder(slug_of(Path(without_credentials(url)).stem))
            port, slug = store.free_port(), store.free_slug(session.id, name)
            place = SessionRecord(
                str(project), url, None if session.strategy == "here" else folder, port, slug, session.branch
            )
            emptied = {spare.session.id: replace(spare.place, folder=None, is_spare=False)} if spare else {}
            await store.put({session.id: place, **emptied})
        return place, spare

    @GetSessionProgress.handler
    async def progress(self, caller: Caller, request: GetSessionProgress) -> str:
        return self._progress.get(request.name, "")

    async def _prepare(
        self, session: Session, rule: Rule, base: str | None, environment: Environment, *, is_reused: bool
    ) -> list[str]:
        place, name = self._session_store.by_id[session.id], self._session_store.busy[session.id]
        path = self._session_store.path(place)

        def tell(line: str) -> None:
            self._progress[name] = line

        variables = environment.variables()
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if is_reused:
            notes = await self._clones.reuse(path, session.branch, base, GitCaller(variables, tell))
        else:
            make = self._clones.clone if session.strategy == "full" else self._clones.add_worktree
            notes = await make(place.url, path, session.branch, base, GitCaller(variables, tell))
        copied, missing = await trio.to_thread.run_sync(rules.copy_files, rule, Path(place.project), path)
        await self._session_store.put({session.id: replace(place, copied=copied, tagged=await tagged_only(path))})
        await rules.run_commands(rule, self._processes, path, variables | self._windows.env(session.id, place), tell)
        return notes + missing

    async def _open(
        self, session: Session, plan: Plan, prompt: str, spare: LocalSession | None, environment: Environment
    ) -> None:
        def record(draft: Draft) -> None:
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
            await self._clones.remove(self._session_store.path(place), place.url, session.branch)
        await self._session_store.put({session.id: None})

    @AttachSession.handler
    async def attach(self, caller: Caller, request: AttachSession) -> Attachment:
        await self._listing.inspect()
        own = self._session_store.mine(request.session, "active")
        async with self._session_store.holding(own.session.id, own.session.name):
            if not (panes := await self._panes.labelled(own.session.id)):
                environment = self._terminals.for_project(caller, Path(own.place.project))
                plan = await self._windows.plan(Path(own.place.project), own.place.url, environment)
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
            draft.append(SessionRenamed(replace(current.session, name=self._secrets.mask(name))))

        if name != own.session.name:
            self._session_store.require_free(name)
            async with self._session_store.holding(id, name):
                await self._writer.append(rename)
                async with self._session_store.claiming():
                    slug = self._session_store.free_slug(id, name)
                    await self._session_store.put({id: replace(own.place, slug=slug)})
                with suppress(HiveError):
                    for pane in (await self._panes.labelled(id))[:1]:
                        free = await self._panes.free_name([slug, f"{slug}-{id}"], id)
                        await self._tmux.run(["rename-session", "-t", pane.tmux_session, free])
        return await self._listing.one(id, [])


async def _source(project: Path, remote: str | None, *, is_needed: bool) -> str:
    url = remote or await remote_of(project) or await attempt(project, "rev-parse", "--show-toplevel")
    if url is None and is_needed:
        raise HiveError(f"{project} is not a git repository", "run `git init` and commit, or give --remote or --here")
    url = url or str(project)
    if url.startswith(("-", "ext::", "fd::")) or re.search(r"[\0-\x1f]", url):
        raise HiveError("that is not the address of a repository", "give a URL or a path")
    return url if re.match("[^/]*:", url) else str((project / Path(url).expanduser()).resolve())
