"""`hive session handoff`: the work goes to the remote, and a todo that names it to a teammate."""

from hive_protocol.projections.todos import TodoHanded
from hived.api.caller import Caller
from hived.api.errors import ConfirmationError, HiveError, nearest
from hived.api.sessions import HandOffSession
from hived.api.todos import ShowTodo, Todo
from hived.base.wording import bulleted, counted, plain, printable
from hived.core.core import Core
from hived.core.device.ids import new_id
from hived.work.landing.finishing import Finisher
from hived.work.landing.journal import Handing
from hived.work.landing.path import LandingPath
from hived.work.sessions.bases import base_of
from hived.work.sessions.changes import uncommitted
from hived.work.sessions.feature import SessionsFeature
from hived.work.sessions.ignored import own_ignored
from hived.work.sessions.store import LocalSession
from hived.work.todos.feature import TodosFeature


class SessionHandoffs:
    def __init__(
        self, core: Core, path: LandingPath, finisher: Finisher, sessions: SessionsFeature, todos: TodosFeature
    ) -> None:
        self._writer = core.writer
        self._replica = core.writer.replica
        self._repositories = core.repositories
        self._path = path
        self._finisher = finisher
        self._sessions = sessions
        self._session_store = sessions.store
        self._todos = todos

    @HandOffSession.handler
    async def hand_off(self, caller: Caller, request: HandOffSession) -> Todo:
        await self._sessions.reports.inspect()
        own, member = self._session_store.with_clone(request.session), self._member(request.to)
        session, place, clone = own.session, own.place, self._session_store.clone(own.place, caller)
        if place.url == await clone.at(place.project).top():
            raise HiveError("this repository has no remote that a teammate could fetch from", "add one, and push to it")
        held, project = self._todos.todos.held_by(session.id), await self._repositories.shared_name(clone.folder)
        id, caveats = held[0].id if held else new_id(), self._caveats(own)
        base, note = "" if place.is_base_local else place.base, self._writer.screen.mask(printable(request.note))
        handing = Handing(
            TodoHanded(id, session.id, f"handoff/{place.slug}-{id}", "0" * 40, base, note), member, project
        )
        self._writer.rehearse(lambda draft: self._finisher.hand_over(draft, session.name, handing))
        async with self._path.job(caller, own) as job:
            files = await uncommitted(place, job.clone)
            since = "origin/HEAD" if place.is_base_local else (await base_of(place, clone)).ref
            fork = await clone.attempt("merge-base", "HEAD", since)
            subjects, names = await job.subjects(fork), files.described(clone.folder)
            if not subjects and not names:
                raise HiveError(f"there is no work in {session.name} yet", "assign a todo instead")
            if not request.yes:
                parts = {
                    f"{counted(len(subjects), 'commit')}:": subjects,
                    f"{counted(len(names), 'file')} to commit:": names,
                    "Left out, as a rule copied them or a check made them:": list(files.set_aside),
                    "Left out, as git ignores them:": await own_ignored(place, clone),
                    f"The todo for {member}:": [plain(f"{id}: {held[0].title}") if held else "a new one"],
                    "The note:": note.splitlines(),
                    "Mind that:": caveats,
                }
                title = f"{session.name} would be pushed to a new branch of {session.remote}."
                listed = (f"{heading}\n{bulleted(lines, most=1000)}" for heading, lines in parts.items() if lines)
                raise ConfirmationError(
                    f"handing off {session.name} needs confirmation", preview="\n".join([title, *listed])
                )
            await self._path.hand_off(job, handing, files, fork)
        todo = await self._todos.todos.show(caller, ShowTodo(id=id))
        todo["notes"] += [*caveats, f"your session stays as it is; `hive session recycle {session.id}` ends it"]
        return todo

    def _caveats(self, own: LocalSession) -> list[str]:
        base = f"the remote has no branch {own.place.base}, so its commits go too, and all lands on the default branch"
        workers = (
            f"the work of {name} goes only as far as it is merged" for name in self._session_store.workers_of(own)
        )
        return [*([base] if own.place.is_base_local else []), *workers]

    def _member(self, typed: str) -> str:
        names = {one.name.casefold(): one.name for one in self._replica.membership.present() if one.role != "viewer"}
        if (name := names.get(typed.removeprefix("@").casefold())) is None:
            hint = nearest(typed, names.values(), "see `hive members list`")
            raise HiveError(f"no member who can start a session is called {typed}", hint)
        return name
