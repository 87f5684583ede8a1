"""Todos as people and agents read them."""

import json
from typing import NamedTuple

from hive_protocol.projections.board import TodoBoard, TodoState
from hived.api.todos import Comment, HandedWork, PassedCheck, Stage, Todo
from hived.base.wording import QUOTED
from hived.core.log.feed import iso_time

_BRIEFED_COMMENTS = 5
_OWN_CHARACTERS = 10_000
_BRIEFED_CHARACTERS = 2500
"""Each text is cut to this length, so that a brief fits into a prompt."""


def byline(board: TodoBoard, agent: str, device: bytes) -> str:
    return " on ".join(filter(None, [agent, board.membership.name_of(device)]))


def claimant(board: TodoBoard, todo: TodoState) -> str | None:
    return byline(board, todo.claims[0].event.holder.name, todo.claims[0].author) if todo.claims else None


class TodoText(NamedTuple):
    what: str
    text: str
    device: bytes
    agent: str


def texts_of(todo: TodoState) -> list[TodoText]:
    """All that people and agents have written in a todo."""
    title, body, handoff = todo.fields.get("title") or todo.created, todo.fields.get("body"), todo.handoff
    texts = [TodoText("title", todo.title, title.author, title.event.agent)]
    texts += [TodoText("body", todo.text("body"), body.author, body.event.agent)] if body else []
    texts += [TodoText("handoff_note", handoff.event.note, handoff.author, "")] if handoff else []
    return texts + [TodoText("comment", one.event.text, one.author, one.event.agent) for one in todo.comments]


def is_own(board: TodoBoard, text: TodoText, device: bytes) -> bool:
    """Whether the person at a device wrote some text themselves."""
    return text.device == device and not text.agent


def stage_of(board: TodoBoard, todo: TodoState) -> Stage:
    if todo.is_finished:
        return "done"
    if todo.status == "doing":
        return todo.staged.event.stage if todo.staged else "working"
    return "blocked" if board.waiting_for(todo) else "queued"


def report(board: TodoBoard, todo: TodoState, device: bytes) -> Todo:
    name_of, handoff, staged = board.membership.name_of, todo.handoff, todo.staged and todo.staged.event
    landed = todo.landings[-1].event if todo.landings and todo.is_finished else None
    return Todo(
        id=todo.id,
        title=todo.title,
        body=todo.text("body"),
        status=todo.status,
        stage=stage_of(board, todo),
        reason=staged.reason if staged and not todo.is_finished else "",
        commit=landed.commit if landed else None,
        attempts=max(staged.attempts if staged else 0, 1 if landed else 0),
        checks=[
            PassedCheck(command=one.command, exit=one.exit, duration_ms=one.duration_ms)
            for one in (landed.checks if landed else ())
        ],
        duration_ms=staged.duration_ms if staged else 0,
        tokens=staged.tokens if staged else 0,
        usd=staged.microdollars / 1e6 if staged and staged.microdollars is not None else None,
        assignee=todo.text("assignee"),
        archived=todo.is_archived,
        project=todo.project,
        author=name_of(todo.created.author),
        own=all(is_own(board, text, device) for text in texts_of(todo)),
        comments=[
            Comment(author=byline(board, one.event.agent, one.author), time=iso_time(one.time_ms), text=one.event.text)
            for one in todo.comments
        ],
        priority=todo.priority,
        ready=board.is_ready(todo),
        claimed_by=None if todo.is_finished else claimant(board, todo),
        blocked_by=todo.blockers,
        waiting_for=board.waiting_for(todo),
        cycle=sorted(board.cycles.get(todo.id, ())),
        handoff=HandedWork(
            author=name_of(handoff.author),
            branch=handoff.event.branch,
            commit=handoff.event.commit,
            note=handoff.event.note,
        )
        if handoff
        else None,
        unblocked=[],
        notes=[],
    )


def brief(board: TodoBoard, todo: TodoState, device: bytes, *, is_trusted: bool = False) -> str:
    """The first prompt of a session on a todo. Only the person's own words are instructions, unless they trust all."""

    def cut(one: TodoText, most: int) -> str:
        return one.text[:most] + (f" [`hive todo show {todo.id}` has the rest]" if len(one.text) > most else "")

    texts = texts_of(todo)
    comments = [one for one in texts if one.what == "comment"][-_BRIEFED_COMMENTS:]
    texts = [one for one in texts if one.what != "comment"] + comments
    task = "Continue the work that is in this folder, for" if todo.handoff else "Work on"
    parts = [f"{task} the todo {todo.id}, described below. Landing this session completes it."]
    parts += [
        cut(one, _OWN_CHARACTERS if one.what == "body" else _BRIEFED_CHARACTERS)
        for one in texts
        if is_trusted or is_own(board, one, device)
    ]
    others = [
        {"author": byline(board, one.agent, one.device), one.what: cut(one, _BRIEFED_CHARACTERS)}
        for one in texts
        if not (is_trusted or is_own(board, one, device))
    ]
    return "\n\n".join(parts + ([f"{QUOTED}\n{json.dumps(others, ensure_ascii=False)}"] if others else []))
