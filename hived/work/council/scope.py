"""Which files each role may change."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from hive_protocol.projections.runs import Role, Run

_PROSE = (".md", ".mdx", ".markdown", ".rst", ".adoc")
_IN_DOCS = (".txt", ".png", ".jpg", ".svg", ".gif")
_BY_NAME = ("readme", "changelog", "changes", "news", "contributing")


def may_write(run: Run, role: Role) -> bool:
    return role in ("forger", "scribe") and run.preset != "audit"


def assigned(run: Run) -> tuple[str, ...]:
    """Architect's, or without one the Queen's. Empty means that none was set."""
    step = run.last("architect") or run.last("queen")
    return step.handoff.scope if step else ()


def out_of_scope(run: Run, role: Role, changed: Sequence[str]) -> list[str]:
    if not may_write(run, role):
        return list(changed)
    if role == "scribe":
        return [path for path in changed if not is_documentation(path)]
    patterns = [_pattern(entry) for entry in assigned(run)]
    return [path for path in changed if patterns and not any(pattern.fullmatch(path) for pattern in patterns)]


def is_documentation(name: str) -> bool:
    path = PurePosixPath(name.lower())
    is_in_docs = bool({"doc", "docs"} & set(path.parts[:-1])) and not path.stem.startswith("requirements")
    return (
        path.suffix in _PROSE
        or (is_in_docs and path.suffix in _IN_DOCS)
        or (path.stem in _BY_NAME and path.suffix in ("", ".txt"))
    )


def _pattern(entry: str) -> re.Pattern[str]:
    """A file, a folder, or a glob in which only `**` crosses folders."""
    globs = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    parts = re.split(r"(\*\*/?|\*|\?)", re.sub(r"\*{3,}", "**", str(PurePosixPath(entry))))
    body = "".join(globs.get(part) or re.escape(part) for part in parts)
    return re.compile(".*" if body == r"\." else f"{body}(?:/.*)?", re.DOTALL)


def described(run: Run, role: Role) -> str:
    allowed = "documentation" if role == "scribe" else ", ".join(assigned(run))
    return f"only {allowed}" if may_write(run, role) else "nothing"
