"""The one function that decides what an agent may do."""

import functools
import shlex
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from hive_protocol.globs import name_matches
from hive_protocol.projections import trust
from hive_protocol.projections.policy import Policy, PolicyRule
from hive_protocol.projections.trust import STRICTNESS, Level, TrustRule
from hive_protocol.registers import View, Write
from hived.base.git.names import repository_name
from hived.base.rpc import Json
from hived.policy import conditions, globs, shell
from hived.policy.actions import (
    Action,
    Fetch,
    FileUse,
    Part,
    Search,
    ShellCommand,
    ShellLine,
    Situation,
    ToolUse,
    Unclear,
)

_CACHED_TOOLS = 1 << 14
_Project = tuple[str, frozenset[str]]
"""A repository's own name, and its aliases."""
_SET_HERE = "that is set on this device"


class Ruling(NamedTuple):
    level: Level
    policy: str | None = None
    rule: int | None = None
    """Rules are numbered from 1."""
    reason: str = ""
    write: Write[Any] | None = None
    """The event that decides."""
    part: Part | None = None
    varies: bool = False
    """What is not known yet, such as the arguments, could change it."""

    def cause(self, name_of: Callable[[bytes], str]) -> str:
        """What decided, in words that can follow "because"."""
        if self.policy:
            rule = f"rule {self.rule} of the policy {self.policy}" if self.rule else f"the policy {self.policy}"
            return f"{rule} says so{f' ({self.reason})' if self.reason else ''}"
        if self.write:
            return f"{name_of(self.write.author)} {self.write.event.describe()}"
        return self.reason or "nothing is set for it"


NO_OPINION = Ruling("allow")


class RuleSet:
    """One version of one policy."""

    def __init__(self, name: str, policy: Policy, write: Write[Any] | None = None) -> None:
        self.name = name
        self.policy = policy
        self.write = write
        self._numbered = list(enumerate(policy.rules, 1))
        self._own_tools = [pair for pair in self._numbered if not pair[1].is_about_tools]
        self._for_server = functools.lru_cache(1024)(self._find_for_server)
        self._for_tool = functools.lru_cache(_CACHED_TOOLS)(self._find_for_tool)

    def ruling(self, part: Part, situation: Situation) -> Ruling | None:
        """The first rule that matches decides. A rule that only may match is passed over, unless that hides a tool."""
        possible, values = list[Ruling](), None
        candidates = self._candidates(part, situation)
        if isinstance(part, ToolUse) and None not in (part.arguments, part.annotations, situation.branch):
            texts = tuple([rule.when for _, rule in candidates if rule.when])
            values = conditions.ConditionInput(_values(part, situation), situation) if len(texts) > 1 else None
            if values and values.holds_none(texts):
                candidates = [pair for pair in candidates if not pair[1].when]
        for number, rule in candidates:
            if rule.until_ms is not None and situation.now_ms >= rule.until_ms:
                continue
            if isinstance(part, Unclear):
                if rule.level != "allow":
                    return Ruling(
                        "ask", self.name, None, f"hive cannot tell what it does, as {part.why}", self.write, part
                    )
                continue
            is_strict, reason = rule.level != "allow", rule.reason
            found = True if isinstance(part, ToolUse) else _matches(rule, part, situation)
            if found is False or (found is None and not is_strict):
                continue
            if isinstance(part, ToolUse) and _is_open(rule, part, situation):
                possible.append(Ruling(rule.level, self.name, number, reason, self.write, part, varies=True))
                continue
            if rule.when:
                values = values or conditions.ConditionInput(_values(part, situation), situation)
                try:
                    found = values.holds(rule.when)
                except conditions.ConditionError as error:
                    found, reason = None, "; ".join(filter(None, [reason, f"its condition failed, as {error}"]))
                if found is False or (found is None and not is_strict):
                    continue
            final = Ruling(
                rule.level, self.name, number, reason, self.write, part, any(p.level != rule.level for p in possible)
            )
            return next((one for one in possible if one.level != "deny"), final) if rule.level == "deny" else final
        return NO_OPINION._replace(varies=True) if possible else None

    def closing(self, server: str, device: str, project: _Project, now_ms: int) -> Ruling | None:
        """The rule that denies a whole server, unless one before it lets something through."""
        for number, rule in self._for_server(server, device, project):
            if rule.until_ms is None or now_ms < rule.until_ms:
                if rule.level != "deny":
                    return None
                if (not rule.tool or "*" in rule.tool) and not rule.when and not _asks_annotations(rule):
                    return Ruling("deny", self.name, number, rule.reason, self.write)
        return None

    def binds(self, rule: PolicyRule, situation: Situation) -> bool:
        """Whether a rule is meant for this person and this project."""
        return self._binds(rule, situation.device, (situation.project, situation.aliases))

    def _candidates(self, part: Part, situation: Situation) -> list[tuple[int, PolicyRule]]:
        device, project = situation.device, (situation.project, situation.aliases)
        if not isinstance(part, ToolUse):
            return [pair for pair in self._own_tools if self._binds(pair[1], device, project)]
        marks = part.annotations
        hints = None if marks is None else (marks.get("readOnlyHint") is True, marks.get("destructiveHint") is True)
        return self._for_tool(part.server, part.tool, hints, device, project)

    def _find_for_server(self, server: str, device: str, project: _Project) -> list[tuple[int, PolicyRule]]:
        return [
            (number, rule)
            for number, rule in self._numbered
            if rule.is_about_tools and name_matches(rule.server or "*", server) and self._binds(rule, device, project)
        ]

    def _find_for_tool(
        self, server: str, tool: str, hints: tuple[bool, bool] | None, device: str, project: _Project
    ) -> list[tuple[int, PolicyRule]]:
        return [
            (number, rule)
            for number, rule in self._for_server(server, device, project)
            if (not rule.tool or name_matches(rule.tool, tool))
            and (hints is None or (rule.read_only in (None, hints[0]) and rule.destructive in (None, hints[1])))
        ]

    def _binds(self, rule: PolicyRule, device: str, project: _Project) -> bool:
        is_meant = not rule.who or any(device in self.policy.groups.get(name, [name]) for name in rule.who)
        names = [project[0], *(project[1] if rule.level != "allow" else ())]
        return is_meant and (
            not rule.project or any(name_matches(map(repository_name, rule.project), n) for n in names)
        )


class Rulebook(NamedTuple):
    policies: Sequence[RuleSet]
    state: View | None = None
    """The team's trust settings and locks are read from this."""
    personal: Sequence[TrustRule] = ()
    """This device's own rules about the server."""


def decide(rulebook: Rulebook, action: Action | Part, situation: Situation) -> Ruling:
    """The strictest answer of every policy, lock and setting, for every part of an action. It changes nothing."""
    parts = parts_of(action, situation)
    rulings = [ruling for part in parts for policy in rulebook.policies if (ruling := policy.ruling(part, situation))]
    if isinstance(action, ToolUse):
        sessions = (situation.session, *situation.outer_sessions)
        stored = trust.rules_near(rulebook.state, action.server, action.tool, sessions) if rulebook.state else []
        if rule := trust.deciding([*stored, *rulebook.personal], action.server, action.tool):
            rulings.append(Ruling(rule.level, reason="" if rule.write else _SET_HERE, write=rule.write, part=action))
    return strictest(rulings)


def strictest(rulings: Sequence[Ruling]) -> Ruling:
    found = max(rulings, key=lambda one: (STRICTNESS.index(one.level), bool(one.rule or one.write)), default=NO_OPINION)
    return found._replace(varies=True) if found.level != "deny" and any(one.varies for one in rulings) else found


def _matches(rule: PolicyRule, part: ShellCommand | FileUse | Fetch, situation: Situation) -> bool | None:
    if isinstance(part, ShellCommand):
        return any(globs.command_matches(pattern, part, as_prefix=rule.level == "allow") for pattern in rule.run)
    if isinstance(part, FileUse):
        wanted = rule.read if part.verb == "read" else rule.write
        return bool(wanted) and globs.path_matches(wanted, part, situation)
    return bool(rule.fetch) and (name_matches(rule.fetch, host) if (host := part.host) else None)


def _asks_annotations(rule: PolicyRule) -> bool:
    return rule.read_only is not None or rule.destructive is not None


def _is_open(rule: PolicyRule, use: ToolUse, situation: Situation) -> bool:
    """Whether a rule asks for something that is not known yet."""
    if use.annotations is None and _asks_annotations(rule):
        return True
    if not rule.when or (use.arguments is not None and situation.branch is not None):
        return False
    used = conditions.names_used(rule.when)
    return ("args" in used and use.arguments is None) or ("branch" in used and situation.branch is None)


def _values(part: ToolUse | ShellCommand | FileUse | Fetch, situation: Situation) -> Json:
    values = {
        "server": "",
        "tool": "",
        "member": situation.member,
        "project": situation.project,
        "branch": situation.branch or "",
    }
    if isinstance(part, ToolUse):
        return values | {"server": part.server, "tool": part.tool, "args": part.arguments or {}}
    if isinstance(part, ShellCommand):
        return values | {"args": {"command": shlex.join(part.words)}}
    return values | {"args": {"path": part.path} if isinstance(part, FileUse) else {"url": part.url}}


def parts_of(action: Action | Part, situation: Situation) -> Sequence[Part]:
    if isinstance(action, Search):
        return [FileUse("read", path) for path in (action.path, *(f"{action.path}/{glob}" for glob in action.globs))]
    return shell.parts_of(action.text, situation.cwd) if isinstance(action, ShellLine) else [action]
