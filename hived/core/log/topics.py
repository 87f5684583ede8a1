"""Which topics a commit fires."""

from hive_protocol.commit import Class, Commit
from hive_protocol.events import Setting
from hive_protocol.projections import SETTINGS, todos, trust
from hived.core.runtime.changes import Topic

_BY_TABLE = {
    "addresses": Topic.ADDRESSES,
    "mailbox": Topic.MAILBOX,
    "servers": Topic.SERVERS,
    "switches": Topic.SERVERS,
    "project switches": Topic.SERVERS,
    "secrets": Topic.SECRETS,
    "policies": Topic.POLICY,
    **dict.fromkeys(("repositories", "people", "grants", "requests", "trials"), Topic.POLICY),
    **{kind.table: Topic.TRUST for kind in trust.KINDS},
    "void restrictions": Topic.MEMBERS,
    "sessions": Topic.SESSIONS,
    "landings": Topic.SESSIONS,
    "session paths": Topic.MEASUREMENTS,
    "agents": Topic.AGENTS,
    **{kind.table: Topic.TODOS for kind in todos.KINDS},
    "runs": Topic.RUNS,
}
_BY_KIND = {kind.__struct_config__.tag: _BY_TABLE[kind.table] for kind in SETTINGS.kinds if issubclass(kind, Setting)}
_ABOUT_MANY = {kind.__struct_config__.tag for kind in trust.PATTERNS}
_EVERYTHING: set[tuple[Topic, str | None]] = {(topic, None) for topic in (Topic.MEMBERS, *_BY_TABLE.values())}


def fired_by(commit: Commit) -> set[tuple[Topic, str | None]] | None:
    """Each with the server that it is about, if it is about one."""
    if (class_ := commit.header.class_) is Class.ACTIVITY:
        return {(Topic.AGENT_STATES, None)} if b"agent.changed" in (commit.packed.body or b"") else None
    written = {(r["kind"], s if type(s := r.get("server")) is str else None) for r in commit.records}
    if class_ is Class.MEMBERSHIP or ("restriction.settled", None) in written:
        return _EVERYTHING  # Any event may have become void, or count again.
    # A kind that this version cannot read may be one that stops tool calls.
    return {(_BY_KIND.get(str(kind), Topic.TRUST), None if kind in _ABOUT_MANY else server) for kind, server in written}
