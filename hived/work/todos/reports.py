"""Todos as people and agents read them."""

import json

from hive_protocol.projections.board import TodoBoard, TodoState
from hived.api.todos import Comment, HandedWork, Todo
from hived.base.wording import QUOTED
from hived.core.log.feed import iso_time

_BRIEFED_COMMENTS = 5
_BRIEFED_CHARACTERS = 2500
"""Each text is cut to this length, so that a brief fits into a prompt."""


def byline(board: TodoBoard, agent: str, device: bytes) -> str:
    return " on ".join(filter(None, [agent, board.membership.name_of(device)]))


def claimant(board: TodoBoard, todo: TodoState) -> str | None:
    return byline(board, todo.claims[0].event.holder.name, todo.claims[0].author) if todo.claims else None


def report(board: TodoBoard, todo: TodoState) -> Todo:
    name_of, handoff = board.membership.name_of, todo.handoff
    return Todo(
        id=todo.id,
        title=todo.title,
        body=todo.text("body"),
        status=todo.status,
        assignee=todo.text("assignee"),
        archived=todo.is_archived,
        project=todo.project,
        author=name_of(todo.created.author),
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


def brief(board: TodoBoard, todo: TodoState) -> str:
    """The first prompt of a session that is started on a todo."""

    def quoted(what: str, author: str, text: str) -> dict[str, str]:
        rest = " [todo_list has the rest]" if len(text) > _BRIEFED_CHARACTERS else ""
        return {"author": author, what: text[:_BRIEFED_CHARACTERS] + rest}

    title, body, handoff = todo.fields.get("title"), todo.fields.get("body"), todo.handoff
    parts = [quoted("title", byline(board, "", (title or todo.created).author), todo.title)]
    parts += [quoted("body", byline(board, body.event.agent, body.author), todo.text("body"))] if body else []
    parts += [quoted("handoff_note", byline(board, "", handoff.author), handoff.event.note)] if handoff else []
    parts += [
        quoted("comment", one["author"], one["text"]) for one in report(board, todo)["comments"][-_BRIEFED_COMMENTS:]
    ]
    task = "Continue the work that is in this folder, for" if handoff else "Work on"
    return f"{task} the todo {todo.id}, described below. Landing this session completes it. {QUOTED}\n" + json.dumps(
        parts, ensure_ascii=False
    )
