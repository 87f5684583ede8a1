"""The one function that decides what an agent may do."""

import functools
import itertools
import os
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args

from hive_protocol.globs import name_matches
from hive_protocol.projections import trust
from hive_protocol.projections.grants import Exemption
from hive_protocol.projections.policy import Policy, PolicyRule, Risk, is_freeze, rule_id
from hive_protocol.projections.trust import STRICTNESS, Level, TrustRule
from hive_protocol.registers import View, Write
from hived.base.git.names import repository_name
from hived.base.rpc import Json
from hived.policy import conditions, globs, shell
from hived.policy.actions import (
    Action,
    Fetch,
    FileUse,
    OtherTool,
    Part,
    Search,
    ShellCommand,
    ShellLine,
    Situation,
    ToolUse,
    Unclear,
)
from hived.policy.index import RuleIndex
from hived.policy.risks import credentials
from hived.policy.risks.finding import RiskFinder, RiskFound
from hived.policy.risks.searching import printed

_CACHED_TOOLS = 1 << 14
_Person = frozenset[str]
_Project = tuple[str, frozenset[str]]
"""A repository's own name, and its aliases."""
_OF_TOOLS = {"reads-credentials", "drops-data"}
"""Only these risks are found in an MCP call."""
_SEARCHED_FILES = 20
SET_HERE = "that is set on this device"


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
    finding: RiskFound | None = None
    exemption: Exemption | None = None
    """This names the rule, and what a grant would have to be for."""
    has_approvers: bool = False
    grant: str = ""

    def cause(self, name_of: Callable[[bytes], str]) -> str:
        """What decided, in words that can follow "because"."""
        if self.policy and is_freeze(self.policy):
            return f"an admin has frozen the team's agents{f' ({self.reason})' if self.reason else ''}"
        if self.grant:
            return f"the grant {self.grant} lets it past rule {self.rule} of the policy {self.policy}"
        if self.policy:
            rule = f"rule {self.rule} of the policy {self.policy}" if self.rule else f"the policy {self.policy}"
            risk = f": {self.finding.risk}, as {self.finding.harm}" if self.finding else ""
            return f"{rule} says so{f' ({self.reason})' if self.reason else ''}{risk}"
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
        self._index = RuleIndex([pair for pair in self._numbered if pair[1].is_about_own_tools])
        self._for_server = functools.lru_cache(1024)(self._find_for_server)
        self._for_tool = functools.lru_cache(_CACHED_TOOLS)(self._find_for_tool)

    def ruling(self, part: Part, situation: Situation, risks: RiskFinder) -> Ruling | None:
        """The first rule that matches decides, and for each risk the first that names it.

        A rule that only may match is passed over, unless that hides a tool.
        """
        if isinstance(part, Unclear):
            return self._unclear(part, situation)
        situation = self._acting(part, situation)
        candidates, values = self._candidates(part, situation), None
        if isinstance(part, ToolUse) and None not in (part.arguments, part.annotations, situation.branch):
            texts = tuple([rule.when for _, rule in candidates if rule.when])
            values = conditions.ConditionInput(_values(part, situation), situation) if len(texts) > 1 else None
            if values and values.holds_none(texts):
                candidates = [pair for pair in candidates if not pair[1].when]
        possible, found, settled, is_excused = list[Ruling](), list[Ruling](), set[str](), False
        for number, rule in candidates:
            if rule.until_ms is not None and situation.now_ms >= rule.until_ms:
                continue
            is_strict, reason = rule.level != "allow", rule.reason
            # A risk that has stopped the call hides no later rule that names the call and is stricter still.
            is_stopped = any(one.level != "allow" for one in found)
            if (rule.is_about_all and (is_excused or is_stopped)) or (is_stopped and not (rule.risk or is_strict)):
                continue
            fits = isinstance(part, ToolUse) or _matches(rule, part, situation)
            if fits is False or (fits is None and not is_strict):
                # To allow a command is to accept its risks, also those of the files that it uses.
                if not is_strict and not rule.risk and not rule.when and _runs(rule, part):
                    settled.update(get_args(Risk))
                continue
            if isinstance(part, ToolUse) and _is_open(rule, part, situation):
                possible.append(Ruling(rule.level, self.name, number, reason, self.write, part, varies=True))
                continue
            findings = [one for risk in rule.risk if risk not in settled and (one := risks.find(risk, part, situation))]
            if rule.risk and not findings:
                continue
            if rule.when:
                values = values or conditions.ConditionInput(_values(part, situation), situation)
                try:
                    fits = values.holds(rule.when)
                except conditions.ConditionError as error:
                    fits, reason = None, "; ".join(filter(None, [reason, f"its condition failed, as {error}"]))
                if fits is False or (fits is None and not is_strict):
                    continue
            varies = any(one.level != rule.level for one in possible)
            ruling = Ruling(rule.level, self.name, number, reason, self.write, part, varies)
            found.append(ruling := self._under_grants(ruling, rule, findings, situation))
            settled.update(one.risk for one in findings)
            # An allow that names nothing gives way, for an agent's own tools, to a later rule that names something.
            is_excused |= rule.is_about_all and not is_strict and not isinstance(part, ToolUse)
            if not (rule.risk or ruling.grant or (is_excused and rule.is_about_all)):
                break
        if not found:
            return NO_OPINION._replace(varies=True) if possible else None
        final = strictest(found) if len(found) > 1 else found[0]
        return next((one for one in possible if one.level != "deny"), final) if final.level == "deny" else final

    def _under_grants(
        self, ruling: Ruling, rule: PolicyRule, findings: list[RiskFound], situation: Situation
    ) -> Ruling:
        """Say for which risk or pattern a rule has matched. The call passes only if there is a grant for each."""
        by_scope: dict[str, RiskFound | None] = {
            one.risk: one for one in sorted(findings, key=lambda one: not one.is_certain)
        }
        by_scope = by_scope or dict.fromkeys(_scopes(rule, ruling.part, situation) if rule.level != "allow" else [""])
        exemptions = [Exemption(self.name, rule_id(rule), scope) for scope in by_scope]
        if missing := next((one for one in exemptions if one not in situation.grants), None):
            return ruling._replace(
                finding=by_scope[missing.scope], exemption=missing, has_approvers=bool(rule.approvers)
            )
        return ruling._replace(level="allow", exemption=exemptions[0], grant=situation.grants[exemptions[0]])

    def _unclear(self, part: Unclear, situation: Situation) -> Ruling | None:
        for number, rule in self._candidates(part, situation):
            is_over = rule.until_ms is not None and situation.now_ms >= rule.until_ms
            if (
                rule.level != "allow"
                and not is_over
                and not ((rule.risk or not rule.run) and part.is_routine)
                and not rule.is_about_all
            ):
                ruling = Ruling(
                    "ask", self.name, number, f"hive cannot tell what it does, as {part.why}", self.write, part
                )
                return self._under_grants(ruling, rule, [], situation)
        return None

    def _acting(self, part: Part, situation: Situation) -> Situation:
        """The situation in the folder where a part acts."""
        if self._asks_place and situation.at and isinstance(part, ShellCommand | FileUse):
            text = part.folder if isinstance(part, ShellCommand) else part.path
            if text and not re.search("[$`\0]", text) and len(text) < globs.PATH_CHARACTERS:
                return situation.at(Path(globs.as_path(text, situation.cwd)))
        return situation

    @functools.cached_property
    def _asks_place(self) -> bool:
        return any(
            rule.project or {"branch", "project"} & conditions.names_used(rule.when) for rule in self.policy.rules
        )

    @functools.cached_property
    def guarded_files(self) -> re.Pattern[str] | None:
        """This matches the name or the path of each file that a strict rule may keep from being read."""
        rules = [rule for rule in self.policy.rules if rule.level != "allow"]
        tails = {
            glob.rstrip("/*").removeprefix("~/").replace("**/", "*").replace("[", "[[]")
            for rule in rules
            for glob in rule.read
        }
        patterns = (
            [credentials.any_of(f"*{tail}{end}" for tail in sorted(tails) for end in ("", "/*"))] if tails else []
        )
        if any("reads-credentials" in rule.risk for rule in rules):
            patterns.append(credentials.credential_files().possible)
        return re.compile("|".join(one.pattern for one in patterns), re.IGNORECASE) if patterns else None

    def closing(self, server: str, device: _Person, project: _Project, now_ms: int) -> Ruling | None:
        """The rule that denies a whole server, unless one before it lets something through."""
        for number, rule in self._for_server(server, device, project):
            if rule.until_ms is None or now_ms < rule.until_ms:
                if rule.risk:
                    continue
                if rule.level != "deny":
                    return None
                if (not rule.tool or "*" in rule.tool) and not rule.when and not _asks_annotations(rule):
                    return Ruling("deny", self.name, number, rule.reason, self.write)
        return None

    def binds(self, rule: PolicyRule, situation: Situation) -> bool:
        """Whether a rule is meant for this person and this project."""
        return self._binds(rule, _person(situation), (situation.project, situation.aliases))

    def _candidates(self, part: Part, situation: Situation) -> list[tuple[int, PolicyRule]]:
        device, project = _person(situation), (situation.project, situation.aliases)
        if not isinstance(part, ToolUse):
            pairs = (self._numbered[number - 1] for number in self._index.candidates(part, situation))
            return [pair for pair in pairs if self._binds(pair[1], device, project)]
        marks = part.annotations
        hints = None if marks is None else (marks.get("readOnlyHint") is True, marks.get("destructiveHint") is True)
        return self._for_tool(part.server, part.tool, hints, device, project)

    def _find_for_server(self, server: str, device: _Person, project: _Project) -> list[tuple[int, PolicyRule]]:
        return [
            (number, rule)
            for number, rule in self._numbered
            if rule.is_about_tools
            and (not rule.risk or _OF_TOOLS.intersection(rule.risk))
            and name_matches(rule.server or "*", server)
            and self._binds(rule, device, project)
        ]

    def _find_for_tool(
        self, server: str, tool: str, hints: tuple[bool, bool] | None, device: _Person, project: _Project
    ) -> list[tuple[int, PolicyRule]]:
        return [
            (number, rule)
            for number, rule in self._for_server(server, device, project)
            if (not rule.tool or name_matches(rule.tool, tool))
            and (hints is None or (rule.read_only in (None, hints[0]) and rule.destructive in (None, hints[1])))
        ]

    def _binds(self, rule: PolicyRule, device: _Person, project: _Project) -> bool:
        is_meant = not rule.who or any(not device.isdisjoint(self.policy.groups.get(name, [name])) for name in rule.who)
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


def decide(rulebook: Rulebook, action: Action | Part, situation: Situation, risks: RiskFinder | None = None) -> Ruling:
    """The strictest answer of every policy, lock and setting, for every part of an action. It changes nothing."""
    rulings = all_rulings(
        rulebook.policies, parts_of(action, situation, rulebook.policies), situation, risks or RiskFinder()
    )
    if isinstance(action, ToolUse):
        sessions = (situation.session, *situation.outer_sessions)
        stored = trust.rules_near(rulebook.state, action.server, action.tool, sessions) if rulebook.state else []
        if rule := trust.deciding([*stored, *rulebook.personal], action.server, action.tool):
            rulings.append(Ruling(rule.level, reason="" if rule.write else SET_HERE, write=rule.write, part=action))
    return strictest(rulings)


def all_rulings(
    policies: Sequence[RuleSet], parts: Sequence[Part], situation: Situation, risks: RiskFinder
) -> list[Ruling]:
    """What each policy says of each part, where it says anything."""
    return [
        ruling
        for policy in policies
        for whole in parts
        for part in (_printed(whole, policy, situation, risks) if isinstance(whole, Search) else (whole,))
        if (ruling := policy.ruling(part, situation, risks))
    ]


def _printed(search: Search, policy: RuleSet, situation: Situation, risks: RiskFinder) -> list[FileUse]:
    """A search reads its own path, and those guarded files below it of which it would print a line."""
    uses = [
        FileUse("read", search.path, is_tree=credentials.is_their_folder(globs.as_path(search.path, situation.cwd)))
    ]
    if policy.guarded_files and not risks.look.is_blind and "\0" not in search.path:
        root = os.path.realpath(globs.as_path(search.path, situation.cwd))
        for path in itertools.islice(printed(search, root, policy.guarded_files, risks.look), _SEARCHED_FILES):
            advice = (
                f"the search would print a line of it, so leave it out with {search.exclusion.format(Path(path).name)}"
            )
            uses.append(FileUse("read", os.path.normpath(search.path + path[len(root) :]), advice=advice))
    return uses


def strictest(rulings: Sequence[Ruling]) -> Ruling:
    def weight(one: Ruling) -> tuple[int, ...]:
        # Of several harms, a person is told of the one that reaches beyond the checkout.
        is_wide = one.finding is not None and one.finding.risk != "loses-work"
        return STRICTNESS.index(one.level), one.has_approvers, bool(one.grant), bool(one.rule or one.write), is_wide

    found = max(rulings, key=weight, default=NO_OPINION)
    return found._replace(varies=True) if found.level != "deny" and any(one.varies for one in rulings) else found


def _matches(rule: PolicyRule, part: Part, situation: Situation) -> bool | None:
    if rule.is_about_tools or (rule.risk and _runs(rule, part)):
        return True
    if isinstance(part, FileUse):
        wanted = rule.read if part.verb == "read" else rule.write
        return bool(wanted) and globs.path_matches(wanted, part, situation)
    if isinstance(part, Fetch):
        return bool(rule.fetch) and (name_matches(rule.fetch, host) if (host := part.host) else None)
    return _runs(rule, part)


def _person(situation: Situation) -> _Person:
    return situation.devices or frozenset([situation.device])


def _scopes(rule: PolicyRule, part: Part | None, situation: Situation) -> list[str]:
    """Those of a strict rule's patterns that match a part."""
    found = []
    if isinstance(part, ToolUse | Unclear):
        return [str(part) if isinstance(part, ToolUse) else "lines that hive cannot read"]
    if part:
        for key in ("run", "read", "write", "fetch"):
            alone = (PolicyRule(rule.level, **{key: (pattern,)}) for pattern in getattr(rule, key))  # type: ignore[arg-type]
            found += [f"{key} {getattr(one, key)[0]}" for one in alone if _matches(one, part, situation) is not False]
    return found or ["every call"]


def _runs(rule: PolicyRule, part: Part) -> bool:
    """Whether a rule names a command, or the command that uses a file."""
    command = part.by if isinstance(part, FileUse) else part
    return isinstance(command, ShellCommand) and any(
        globs.command_matches(pattern, command, as_prefix=rule.level == "allow") for pattern in rule.run
    )


def _asks_annotations(rule: PolicyRule) -> bool:
    return rule.read_only is not None or rule.destructive is not None


def _is_open(rule: PolicyRule, use: ToolUse, situation: Situation) -> bool:
    """Whether a rule asks for something that is not known yet."""
    if (use.annotations is None and _asks_annotations(rule)) or (use.arguments is None and rule.risk):
        return True
    if not rule.when or (use.arguments is not None and situation.branch is not None):
        return False
    used = conditions.names_used(rule.when)
    return ("args" in used and use.arguments is None) or ("branch" in used and situation.branch is None)


def _values(part: Part, situation: Situation) -> Json:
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
    if isinstance(part, FileUse):
        return values | {"args": {"path": part.path}}
    return values | {"args": {"url": part.url} if isinstance(part, Fetch) else {}}


def parts_of(action: Action | Part, situation: Situation, policies: Sequence[RuleSet] = ()) -> Sequence[Part]:
    if not isinstance(action, ShellLine):
        return [action]
    runners = [runner for one in policies for runner in one.policy.runners]
    parts = shell.parts_of(action.text, situation.cwd, action.folder, runners)
    return parts if any(not isinstance(part, Unclear) for part in parts) else [*parts, OtherTool("shell")]
