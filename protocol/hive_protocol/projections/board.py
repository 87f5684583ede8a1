"""What todos mean together: who holds each, which wait for others, and which is next.

All of it is a function of the state and the membership. The board is an index of that function, so that a question
costs the same with ten thousand todos as with a hundred. It is told which registers were written, and reads only
those todos again.
"""

import bisect
import heapq
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from hive_protocol.draft import Draft
from hive_protocol.events import Key
from hive_protocol.membership import Membership
from hive_protocol.projections.todos import (
    DEFAULT_PRIORITY,
    KINDS,
    TodoBlocked,
    TodoClaimed,
    TodoCommented,
    TodoCreated,
    TodoEvent,
    TodoField,
    TodoHanded,
    TodoLanded,
    TodoRanked,
    TodoReleased,
    TodoStaged,
)
from hive_protocol.registers import View, Write

_Register = tuple[str, Key]
_Rank = tuple[int, int, bytes, str]
_Tag = tuple[Literal["name", "device", "claim"], str | bytes]


class TodoState(NamedTuple):
    created: Write[TodoCreated]
    fields: dict[str, Write[TodoField]]
    priority: int
    blockers: list[str]
    claims: list[Write[TodoClaimed]]
    """Those of present members, winner first: a firm one, and then the earliest by its author's clock."""
    releases: list[Write[TodoReleased]]
    comments: list[Write[TodoCommented]]
    handoff: Write[TodoHanded] | None
    completions: list[Write[TodoField]]
    """More than one if devices that were apart have each finished it."""
    stages: list[Write[TodoStaged]]
    landings: list[Write[TodoLanded]]

    @property
    def id(self) -> str:
        return self.created.event.todo

    @property
    def title(self) -> str:
        return self.text("title", self.created.event.title)

    @property
    def project(self) -> str:
        return self.created.event.project

    @property
    def status(self) -> str:
        """A claim writes no status, so one that ends leaves none behind."""
        written = self.text("status", "open")
        return "doing" if self.claims and written == "open" else written

    @property
    def is_archived(self) -> bool:
        return "archived" in self.fields and self.fields["archived"].event.value is True

    @property
    def is_finished(self) -> bool:
        return self.is_archived or self.status == "done"

    @property
    def staged(self) -> Write[TodoStaged] | None:
        """What the holder has said since it claimed the todo or, once it has landed, what the lander said last."""
        if self.is_finished:
            return next((one for one in self.stages for last in self.landings[-1:] if one.author == last.author), None)
        held = self.claims[:1]
        return next((w for w in self.stages for one in held if w.author == one.author and w.depth >= one.depth), None)

    @property
    def rank(self) -> _Rank:
        return self.priority, self.created.depth, self.created.id, self.id

    def text(self, field: str, default: str = "") -> str:
        return str(self.fields[field].event.value) if field in self.fields else default


class TodoBoard:
    def __init__(self, view: View, membership: Membership) -> None:
        self.view = view
        self.membership = membership
        self.todos: dict[str, TodoState] = {}
        self.cycles: dict[str, frozenset[str]] = {}
        """Todos that wait for each other, as only a merge can make them. In such a group none blocks another."""
        self._present = {member.key for member in membership.present()}
        self._registers: dict[str, set[_Register]] = defaultdict(set)
        self._stale: set[str] = set()
        self._blockers: dict[str, list[str]] = {}
        self._dependents: dict[str, set[str]] = defaultdict(set)
        self._queues: dict[tuple[str, str], list[_Rank]] = defaultdict(list)
        """The ready todos of each project and assignee, best first."""
        self._queued: dict[str, tuple[list[_Rank], _Rank]] = {}
        self._tagged: dict[_Tag, set[str]] = defaultdict(set)
        for table in {kind.table for kind in KINDS}:
            for key in view.registers(table):
                self.note(table, key)
        self.refresh()

    def note(self, table: str, key: Key) -> None:
        """A register has been written. It shows after `refresh`."""
        self._registers[key[0]].add((table, key))
        self._stale.add(key[0])

    def refresh(self) -> None:
        stale, self._stale, is_rewired = self._stale, set(), False
        for id in stale:
            old, new = self.todos.pop(id, None), self._read(self.view, id, self._registers[id])
            for tag in _tags(old) if old else ():
                self._tagged[tag].discard(id)
            if new:
                self.todos[id] = new
                for tag in _tags(new):
                    self._tagged[tag].add(id)
            is_rewired |= self._rewire(id, new.blockers if new else [])
        affected = stale.union(*(self._dependents.get(id, ()) for id in stale))
        if is_rewired:
            before, self.cycles = self.cycles, _cycles(self._blockers, self._dependents)
            affected.update(before, self.cycles)
        for id in affected:
            self._requeue(id)

    def pending(self, draft: Draft, id: str) -> TodoState | None:
        """A todo as it will be once a draft is stored."""
        written = {(e.table, e.key(draft.author)) for e in draft.events if isinstance(e, TodoEvent) and e.todo == id}
        return self._read(draft, id, written.union(self._registers.get(id, ()))) if written else self.todos.get(id)

    def waiting_for(self, todo: TodoState) -> list[str]:
        cycle = self.cycles.get(todo.id, ())
        return [id for id in todo.blockers if id not in cycle and id in self.todos and not self.todos[id].is_finished]

    def is_ready(self, todo: TodoState) -> bool:
        return todo.status == "open" and not todo.is_archived and not self.waiting_for(todo)

    def ready(self, project: Collection[str], names: Iterable[str]) -> Iterator[TodoState]:
        """Best first, those for some names or for nobody. `project` has a repository's names, or none for all."""
        projects = {"", *project} if project else {each for each, _ in self._queues}
        assignees = {"", *map(str.casefold, names)}
        queues = (self._queues.get((each, assignee), ()) for each in projects for assignee in assignees)
        return (self.todos[rank[-1]] for rank in heapq.merge(*queues))

    def dependents(self, id: str) -> list[TodoState]:
        return sorted((self.todos[other] for other in self._dependents.get(id, ())), key=lambda todo: todo.rank)

    def path(self, draft: Draft, start: str, end: str) -> list[str]:
        """A chain of todos from one to another, each waiting for the next. Empty if there is none."""
        written = {event.todo for event in draft.events if isinstance(event, TodoBlocked)}

        def blockers(id: str) -> list[str]:
            todo = self.pending(draft, id) if id in written else self.todos.get(id)
            return todo.blockers if todo else []

        reached = _reach(start, blockers)
        chain = [end] if end in reached else []
        while chain and chain[-1] != start:
            chain.append(reached[chain[-1]])
        return chain[::-1]

    def claimed_on(self, device: bytes) -> list[TodoState]:
        return [self.todos[id] for id in self._tagged.get(("claim", device), ())]

    def concerning(self, device: bytes, names: Iterable[str]) -> set[str]:
        """The todos that may hold news for a device, or for some names."""
        tags: list[_Tag] = [("claim", device), ("device", device), *(("name", name.casefold()) for name in names)]
        return set[str]().union(*(self._tagged.get(tag, ()) for tag in tags))

    def _read(self, view: View, id: str, registers: Iterable[_Register]) -> TodoState | None:
        writes = sorted(
            (w for table, key in registers for w in view.live(table, key)[:1]), key=lambda w: (w.depth, w.id)
        )

        def of(kind: type[TodoEvent]) -> list[Write[Any]]:
            return [write for write in writes if isinstance(write.event, kind)]

        if not (created := of(TodoCreated)):
            return None
        fields = {write.event.field: write for write in of(TodoField)}
        if (status := fields.get("status")) and status.event.value == "doing" and status.author not in self._present:
            del fields["status"]
        statuses = view.live(status.event.table, status.event.key(status.author)) if status else ()
        return TodoState(
            created=created[0],
            fields=fields,
            priority=next((write.event.priority for write in of(TodoRanked)), DEFAULT_PRIORITY),
            blockers=sorted(write.event.by for write in of(TodoBlocked) if write.event.on and write.event.by != id),
            claims=sorted((w for w in of(TodoClaimed) if w.author in self._present), key=_claim_rank),
            releases=of(TodoReleased),
            comments=of(TodoCommented),
            handoff=next(iter(of(TodoHanded)), None),
            completions=[write for write in statuses if write.event.value == "done"],
            stages=of(TodoStaged),
            landings=of(TodoLanded),
        )

    def _rewire(self, id: str, blockers: list[str]) -> bool:
        """Whether that may have made or broken a cycle."""
        if blockers == (before := self._blockers.get(id, [])):
            return False
        for other in before:
            self._dependents[other].discard(id)
        for other in blockers:
            self._dependents[other].add(id)
        self._blockers[id] = blockers
        return bool(self._dependents.get(id)) or id in self.cycles

    def _requeue(self, id: str) -> None:
        if id in self._queued:
            queue, rank = self._queued.pop(id)
            del queue[bisect.bisect_left(queue, rank)]
        if (todo := self.todos.get(id)) and self.is_ready(todo):
            queue = self._queues[todo.project, todo.text("assignee").casefold()]
            bisect.insort(queue, todo.rank)
            self._queued[id] = queue, todo.rank


def mentions(text: str) -> set[str]:
    """Each `@name`, in small letters."""
    return {name.rstrip("./-").casefold() for name in re.findall(r"(?<![\w@])@(\w[\w./-]*)", text)}


def _claim_rank(claim: Write[TodoClaimed]) -> tuple[bool, int, bytes]:
    return claim.event.tentative, claim.time_ms, claim.id


def _tags(todo: TodoState) -> set[_Tag]:
    names = {todo.text("assignee").casefold()}.union(*(mentions(write.event.text) for write in todo.comments)) - {""}
    devices = {todo.created.author, *(write.author for write in todo.comments)} if todo.comments else set()
    devices |= {write.event.device for write in todo.releases if write.event.why in ("ended", "lost")}
    devices |= {write.author for write in todo.completions} if len(todo.completions) > 1 else set()
    tags: set[_Tag] = {("claim", write.author) for write in todo.claims}
    return tags | {("name", name) for name in names} | {("device", device) for device in devices}


def _reach(start: str, following: Callable[[str], Iterable[str]], skipped: Collection[str] = ()) -> dict[str, str]:
    """Each node that can be reached, with the one before it."""
    reached, queue = {start: start}, [start]
    for node in queue:
        for other in following(node):
            if other not in reached and other not in skipped:
                reached[other] = node
                queue.append(other)
    return reached


def _cycles(edges: Mapping[str, Iterable[str]], reverse: Mapping[str, Iterable[str]]) -> dict[str, frozenset[str]]:
    """Strongly connected components, by Kosaraju's two passes, without recursion: a chain may be long."""
    finished, seen, stack = list[str](), set[str](), [(node, False) for node in edges]
    while stack:
        node, is_left = stack.pop()
        if is_left:
            finished.append(node)
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((other, False) for other in edges.get(node, ()))]
    groups: dict[str, frozenset[str]] = {}
    for node in reversed(finished):
        if node not in groups:
            group = frozenset(_reach(node, lambda one: reverse.get(one, ()), groups))
            groups |= dict.fromkeys(group, group)
    return {node: group for node, group in groups.items() if len(group) > 1}
