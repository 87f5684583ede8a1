"""A session for one worker, which starts on its spawner's branch and is merged back into it."""

from contextlib import suppress
from pathlib import Path

from hived.api.caller import Caller
from hived.api.crew import SpawnWorker
from hived.api.errors import HiveError
from hived.api.sessions import NewSession
from hived.base.git.repository import Repository
from hived.core.config.schema import Config
from hived.core.device.ids import new_id
from hived.work.agents.programs import RefusedError
from hived.work.agents.store import LocalAgent
from hived.work.crew.rules import is_read_only
from hived.work.sessions.feature import SessionsFeature
from hived.work.sessions.preparing import Beginning
from hived.work.sessions.store import LocalSession


class WorkerSessions:
    def __init__(self, sessions: SessionsFeature) -> None:
        self._session_store = sessions.store
        self._starter = sessions.starter
        self._remover = sessions.remover

    def require_room(self, caller: Caller, request: SpawnWorker, config: Config) -> None:
        if is_read_only(caller):
            raise RefusedError("read-only caller", "only a writer can give a worker a clone", "leave out own_session")
        if request.cwd or request.session:
            raise HiveError(
                "a worker with its own session works in that, from your branch", "leave out cwd and session"
            )
        taken = [own.session.name for own in self._session_store.all("active") if own.place.base_folder]
        if len(taken) >= config.agents.max_sessions:
            raise RefusedError(
                "too many sessions",
                f"{len(taken)} workers' sessions are active ({', '.join(taken)}), which is agents.max_sessions",
                "merge and close a worker, or have the user recycle its session",
            )

    async def create(self, there: Caller, name: str) -> tuple[LocalSession, list[str]]:
        """`there` is where the spawner stands. Also returns warnings."""
        folder = there.folder or there.require_project()
        top, branch = await (spawners := Repository(folder)).top(), await spawners.branch()
        if not top or not branch or not await spawners.commit_of("HEAD"):
            raise HiveError(f"{folder} is not on a branch with a commit", "commit on one, for the worker to start from")
        place = self._session_store.by_id.get(there.session or "")
        outer = (there.session, *self._session_store.outer(there.session)) if there.session else ()
        beginning = Beginning(branch, base_folder=top, outer=outer, source=there.session or "")
        try:
            self._session_store.require_free(name)
        except HiveError:
            name = f"{name}-{new_id()}"
        is_in_clone = place and place.folder and self._session_store.path(place) == Path(top)
        request = NewSession(name=name, remote=place.url if place and is_in_clone else None)
        made = await self._starter.create(there, request, beginning, has_windows=False)
        is_dirty = await spawners.has_tracked_changes()
        left_out = ["it starts from your last commit, without what you have not committed"] if is_dirty else []
        return self._session_store.mine(made["id"], "active"), made["notes"] + left_out

    def of(self, record: LocalAgent) -> LocalSession | None:
        """The session that was made for a worker, while that is active."""
        own = self._session_store.own(record.shared.session or "") if record.has_own_session else None
        return own if own and own.state == "active" else None

    async def discard(self, caller: Caller, own: LocalSession) -> None:
        """Delete a session whose worker never started."""
        with suppress(HiveError):
            await self._remover.end(caller, own, "delete", force=False)

    async def end(self, caller: Caller, own: LocalSession) -> str:
        """Recycle it, unless that would lose work. Returns a note."""
        try:
            await self._remover.end(caller, own, "recycle", force=False)
        except HiveError as error:
            return f"its session is kept, as {error.message}; agent_merge, or `hive agent merge`, takes that work"
        return f"its session {own.session.name} is recycled"
