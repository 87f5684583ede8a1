"""This device's sessions: what the log says of each, and where it is."""

import hashlib
import re
import secrets
import socket
import unicodedata
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import trio
from msgspec import Struct, field
from msgspec.structs import replace

from hive_protocol.projections import sessions
from hive_protocol.projections.sessions import Session, SessionEvent, SessionState
from hive_protocol.registers import View, Write
from hived.api.caller import Caller
from hived.api.errors import HiveError, nearest
from hived.base.git.names import repository_name
from hived.base.git.repository import Repository
from hived.base.wording import plain
from hived.core.device.device import Device
from hived.core.device.ids import new_id
from hived.core.log.writer import Writer
from hived.core.runtime.changes import Topic
from hived.core.work import SessionClone

PORTS = 10
VACATE_S = 10
NAME_CHARACTERS = 100
_PORT_RANGES = range(20_000, 30_000, PORTS)


class SessionRecord(Struct, frozen=True, omit_defaults=True):
    """Saved before anything is made, so that a crash leaves a record of what to clear away."""

    project: str
    url: str
    """This includes any credentials."""
    folder: str | None
    """This is its name among the clones in `HIVE_HOME`, or else its whole path. It is None without a clone."""
    port: int
    slug: str
    branch: str = ""
    """The one that hive made for it."""
    base: str = ""
    """The branch that it lands on. Empty for the remote's default."""
    is_base_local: bool = False
    """That branch is the checkout's, and the remote has none of its name."""
    base_folder: str = ""
    """For a worker's own session, this is the checkout or clone that has that branch, where its spawner works."""
    outer: tuple[str, ...] = ()
    """The sessions of the agents above that worker."""
    source: str = ""
    """The session whose work it started from."""
    start: str = ""
    """The commit that it began on."""
    within: str = ""
    """The project's folder in its repository."""
    opens_in: str = ""
    """Where in the clone its windows open."""
    harness: str | None = None
    """This takes the place of the first window's agent."""
    copied: dict[str, str] = field(default_factory=dict)
    """The hash of each file that a rule copied in."""
    tagged: tuple[str, ...] = ()
    """Commits that it was given, and that no branch of the remote may hold."""
    leftovers: dict[str, str] = field(default_factory=dict)
    """The hash of each file that appeared while checks ran. Landing does not commit these."""
    furnished: dict[str, int] = field(default_factory=dict)
    """This maps what git ignored once the clone was set up to the time of its latest change then."""
    check_made: dict[str, int] = field(default_factory=dict)
    """This does the same for the ignored files that checks have made."""
    base_tip: str = ""
    """This is where its base stood when it last began from there. What that held is not the session's work."""
    upstream: tuple[str, str] | None = None
    """If its pull request comes from a fork, this has the upstream's address, and the ref that follows its base."""
    squashed: tuple[str, ...] = ()
    """These are commits that landed as one, and that hold versions of files which did not land."""
    landing_fault: str = ""
    """This says why its last landing failed."""
    is_whole: bool = False
    """Set once its creation is in the log."""
    is_spare: bool = False
    """Recycled, reset, and free to be used again."""

    @property
    def repository(self) -> str:
        return repository_name(self.url) if self.folder else ""


class LocalSession(NamedTuple):
    session: Session
    state: SessionState
    place: SessionRecord


def slug_of(name: str) -> str:
    plain_letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall("[a-z0-9]+", plain_letters))[:40].rstrip("-") or "session"


def digest(path: Path) -> str:
    """Empty if there is no such file."""
    if path.is_symlink():
        return f"link to {path.readlink()}"
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class SessionStore:
    def __init__(self, writer: Writer, device: Device) -> None:
        self._usual_clones, self._new_clones = device.folder.clone_folders()[0], device.folder.clones
        self._occupants: Counter[str] = Counter()
        self._vacated = trio.Event()
        self.busy: dict[str, str] = {}
        """The name of each session that a command is working on."""
        self.by_id = device.private.table("sessions", SessionRecord, Topic.SESSIONS)
        self.reserving = device.private.transaction
        """Whoever picks a free port, slug or spare clone puts its record before anyone else can pick."""
        self._home = device.folder.home.path
        self._terminals = device.terminals
        self._key = writer.key
        self._replica = writer.replica
        self._rescues = device.folder.path / "rescued"

    async def put(self, changes: dict[str, SessionRecord | None]) -> None:
        await self.by_id.put(changes)

    def path(self, place: SessionRecord) -> Path:
        return self._usual_clones / place.folder if place.folder else Path(place.project)

    def clone(self, place: SessionRecord, caller: Caller | None = None) -> Repository:
        """A session's repository, with the caller's variables or else those of its project's latest terminal."""
        environment = self._terminals.for_project(caller or Caller(), Path(place.project))
        return Repository(self.path(place), environment.variables())

    def folder(self, place: SessionRecord) -> Path:
        """What stands for the project in a session."""
        return self.path(place) / place.within

    async def update(self, id: str, **fields: Any) -> None:
        await self.by_id.update(id, lambda now: replace(now, **fields))

    async def note_leftovers(self, id: str, names: Collection[str]) -> None:
        if names and (place := self.by_id.get(id)) and place.folder:
            found = await trio.to_thread.run_sync(lambda: {name: digest(self.path(place) / name) for name in names})
            await self.by_id.update(id, lambda now: replace(now, leftovers=now.leftovers | found))

    def variables(self, id: str | None) -> dict[str, str]:
        """The variables for whatever runs in a session."""
        if not id or (place := self.by_id.get(id)) is None:
            return {}
        ports = {"HIVE_PORT": str(place.port), "HIVE_PORT_LAST": str(place.port + PORTS - 1)}
        return {"HIVE_HOME": str(self._home), "HIVE_SESSION": id, **ports}

    def name_of(self, id: str) -> str:
        return own.session.name if (own := self.own(id)) else ""

    def outer(self, id: str) -> tuple[str, ...]:
        return self.by_id[id].outer if id in self.by_id else ()

    def workers_of(self, own: LocalSession) -> list[str]:
        """The names of the active sessions that are to be merged into one."""
        folder = str(self.path(own.place)) if own.place.folder else None
        return [other.session.name for other in self.all("active") if other.place.base_folder == folder]

    def with_clone(self, wanted: str) -> LocalSession:
        if not (own := self.mine(wanted, "active")).place.folder:
            raise HiveError(f"the session {own.session.name} is only a scope, with no clone", "use git in the checkout")
        return own

    def new_folder(self, name: str) -> str:
        folder = f"{name}-{new_id()}"
        return folder if self._new_clones == self._usual_clones else str(self._new_clones / folder)

    def is_reusable(self, place: SessionRecord) -> bool:
        return place.is_spare and self.path(place).parent == self._new_clones

    def has_ended(self, id: str) -> bool:
        """Whether a session has ended, on whichever device it ran."""
        devices = (self._key, *self._replica.membership.storable)
        write = next(filter(None, (sessions.latest(self._replica.state, id, device) for device in devices)), None)
        return write.event.state in ("recycled", "deleted") if write else id not in self.busy

    @contextmanager
    def occupying(self, id: str | None) -> Iterator[None]:
        """Keep a session's clone from being reset while something runs there that stops by itself when the session
        ends.
        """
        self._occupants[id or ""] += 1
        try:
            yield
        finally:
            self._occupants -= Counter([id or ""])
            self._vacated.set()

    async def vacated(self, id: str) -> None:
        with trio.move_on_after(VACATE_S):
            while id in self._occupants:
                self._vacated = trio.Event() if self._vacated.is_set() else self._vacated
                await self._vacated.wait()

    def rescue(self, id: str) -> Path:
        return self._rescues / id

    def own(self, id: str, view: View | None = None) -> LocalSession | None:
        write, place = sessions.latest(view or self._replica.state, id, self._key), self.by_id.get(id)
        return LocalSession(write.event.session, write.event.state, place) if write and place else None

    def all(self, *states: SessionState) -> list[LocalSession]:
        return [own for id in self.by_id if (own := self.own(id)) and own.state in states]

    def active_ids(self) -> list[str]:
        return [own.session.id for own in self.all("active")]

    def clones(self) -> list[SessionClone]:
        return [
            SessionClone(session.id, Path(place.project), self.folder(place))
            for session, _, place in self.all("active")
            if place.folder
        ]

    def in_clone(self, clone: Path) -> LocalSession:
        for own in self.all("active", "corrupted"):
            if own.place.folder and self.path(own.place) == clone:
                return own
        for id, place in self.by_id.items():
            if place.folder and self.path(place) == clone and id in self.busy:  # a set-up command may call hive
                return LocalSession(Session(id, self.busy[id], "", "full"), "active", place)
        raise HiveError(f"{clone} is no longer a session's", "go back to your checkout")

    def find(self, wanted: str) -> Write[SessionEvent]:
        """Anyone's, by its id, name or slug, and never by a part of one. This device's come first."""
        if (own := sessions.latest(self._replica.state, wanted, self._key)) and own.event.state == "active":
            return own
        known = [w for w in sessions.everyones(self._replica.state) if w.event.state != "deleted"]
        ranked = [
            ((write.event.state == "recycled", write.author != self._key, closeness), write)
            for write in known
            if (closeness := self._closeness(write.event.session, wanted)) is not None
        ]
        least = min((rank for rank, _ in ranked), default=None)
        best = [write for rank, write in ranked if rank == least]
        if not best:
            names = (write.event.session.name for write in known)
            raise HiveError(f"there is no session {wanted}", nearest(wanted, names, "see `hive session list`"))
        if len(best) > 1 and best[0].event.state != "recycled":
            ids = ", ".join(write.event.session.id for write in best)
            raise HiveError(f"more than one session is called {wanted}", f"use its id: {ids}")
        return max(best, key=lambda write: write.depth)

    def _closeness(self, session: Session, wanted: str) -> int | None:
        slug = self.by_id[session.id].slug if session.id in self.by_id else None
        folded = session.name.casefold() == wanted.casefold()
        fits = [session.id == wanted.lower(), session.name == wanted, slug == wanted, folded]
        return fits.index(True) if any(fits) else None

    def scope(self, wanted: str | None) -> str | None:
        """The id of the session that someone named as a scope."""
        if wanted is None or wanted in self.busy:
            return wanted
        event = self.find(wanted).event
        if event.state == "recycled":
            raise HiveError(f"the session {wanted} is recycled", "see `hive session list`")
        return event.session.id

    def mine(self, wanted: str, *states: SessionState) -> LocalSession:
        write = self.find(wanted)
        session = write.event.session
        if write.author != self._key:
            owner = self._replica.membership.name_of(write.author)
            raise HiveError(f"the session {session.name} runs on {owner}", "only that device can act on it")
        own = self.own(session.id) or LocalSession(
            session,
            "recycled" if write.event.state == "recycled" else "corrupted",
            SessionRecord("", "", None, 0, slug_of(session.name)),
        )
        if own.state not in states:
            hint = f"it can only be deleted: `hive session delete {session.id}`"
            raise HiveError(f"the session {session.name} is {own.state}", hint)
        return own

    @asynccontextmanager
    async def holding(self, id: str, name: str) -> AsyncIterator[None]:
        if id in self.busy:
            raise HiveError(f"another command is working on the session {name}", "try again when it is done")
        self.busy[id] = name
        try:
            yield
        finally:
            del self.busy[id]

    def require_free(self, name: str) -> None:
        if not name.strip() or len(name) > NAME_CHARACTERS or plain(name) != name:
            raise HiveError("that cannot be a session's name", f"use 1 to {NAME_CHARACTERS} characters, on one line")
        if name in (*self.busy.values(), *(own.session.name for own in self.all("active", "corrupted"))):
            raise HiveError(f"there is a session {name} here already", "attach to it, or choose another name")

    def free_slug(self, id: str, name: str) -> str:
        taken = {place.slug for other, place in self._in_use() if other != id}
        return slug_of(name) if slug_of(name) not in taken else f"{slug_of(name)}-{id}"

    def free_port(self) -> int:
        """Choose a range of ports at random, since other workspaces on this machine choose too."""
        free = list(set(_PORT_RANGES) - {place.port for _, place in self._in_use()})
        while free:
            with socket.socket() as probe:
                port = free.pop(secrets.randbelow(len(free)))
                if probe.connect_ex(("127.0.0.1", port)):
                    return port
        raise HiveError("every range of ports is taken", "recycle or delete some sessions")

    def _in_use(self) -> Iterable[tuple[str, SessionRecord]]:
        ids = {*self.busy, *(own.session.id for own in self.all("active", "corrupted"))}
        return ((id, place) for id, place in self.by_id.items() if id in ids)
