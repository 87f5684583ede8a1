"""`hive policy check`: a file's own tests, and the rules in it that can never match. It needs no workspace."""

import shlex
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from hive_protocol.globs import name_matches
from hive_protocol.projections.policy import Policy, PolicyRule
from hived.api.policy import PolicyCheck
from hived.base.git.names import repository_name
from hived.policy import globs
from hived.policy.actions import Action, Fetch, FileUse, ShellCommand, ShellLine, Situation, ToolUse
from hived.policy.deciding import Rulebook, RuleSet, decide
from hived.policy.file import CaseEntry, PolicyFile
from hived.policy.knowledge import read_words
from hived.policy.risks.finding import RiskFinder
from hived.policy.risks.looking import GitLook

_NOWHERE = Path("/checkout")
"""A policy's tests run in this folder, so that they answer alike on every machine. It always has work to lose."""


def check_policy(file: PolicyFile) -> PolicyCheck:
    rules, now_ms = file.policy.rules, round(time.time() * 1000)
    rulebook, failures = Rulebook([RuleSet(file.name, file.policy)]), []
    for index, case in enumerate(file.tests):
        at_ms = round(case.at.timestamp() * 1000) if case.at else now_ms
        situation = Situation(
            case.member.lower(),
            case.member,
            repository_name(case.project),
            _NOWHERE,
            _NOWHERE,
            at_ms,
            branch=case.branch,
        )
        if (
            ruling := decide(rulebook, _action(case), situation, RiskFinder(GitLook(is_blind=True)))
        ).level != case.expect:
            cause = ruling.cause(bytes.hex) if ruling.policy else "no rule matches"
            failures.append(
                f"line {file.line('tests', index)}: test {index + 1} expects {case.expect} "
                f"and gets {ruling.level}, because {cause}"
            )
    warnings = [
        f"line {file.line('rules', index)}: rule {index + 1} can never "
        f"{'take effect' if rules[index].level == 'allow' else 'match'}, as {why}"
        for index in range(len(rules))
        if (why := _why_dead(file.policy, index, now_ms))
    ]
    return PolicyCheck(
        name=file.name, ok=not failures, rules=len(rules), tests=len(file.tests), failures=failures, warnings=warnings
    )


def _action(case: CaseEntry) -> Action:
    if case.server and case.tool:
        return ToolUse(
            case.server,
            case.tool,
            {"readOnlyHint": case.read_only, "destructiveHint": case.destructive},
            msgspec.to_builtins(case.args),
        )
    return own_action(case.run, case.read, case.write, case.fetch)


def own_action(run: str | None, read: str | None, write: str | None, fetch: str | None) -> Action:
    """A use of an agent's own tools, of which one is given."""
    if run is not None:
        return ShellLine(run)
    return (
        Fetch(fetch)
        if fetch is not None
        else FileUse("read", read)
        if read is not None
        else FileUse("write", write or "")
    )


def _why_dead(policy: Policy, index: int, now_ms: int) -> str | None:
    rule = policy.rules[index]
    if rule.until_ms is not None and rule.until_ms <= now_ms:
        return "its time has run out"
    if rule.who and not _members(policy, rule):
        return "nobody is in its groups"
    later = (other for other in policy.rules[index + 1 :] if other.level != "allow")
    if rule.level == "allow" and not any(_may_overlap(rule, other) for other in later):
        return "an allow makes an exception only to later rules of its own policy, and there is none for it to lift"
    earlier = (number for number, other in enumerate(policy.rules[:index], 1) if _covers(policy, other, rule))
    return f"rule {number} matches all that it does" if (number := next(earlier, None)) else None


def outranked(policy: Policy, others: Sequence[RuleSet]) -> list[str]:
    """Warn of each allow whose calls another policy stops all the same."""
    return [
        f"rule {number} can never take effect, as the policy {other.name} stops those calls; "
        "`hive request` gets an exception"
        for number, rule in enumerate(policy.rules, 1)
        for other in others
        if rule.level == "allow"
        if (first := next((one for one in other.policy.rules if _covers(other.policy, one, rule)), None))
        if first.level != "allow"
    ]


def _may_overlap(one: PolicyRule, other: PolicyRule) -> bool:
    return (one.is_about_tools and other.is_about_tools) or (one.is_about_own_tools and other.is_about_own_tools)


def _members(policy: Policy, rule: PolicyRule) -> set[str]:
    return {member for name in rule.who for member in policy.groups.get(name, [name])}


def _covers(policy: Policy, first: PolicyRule, second: PolicyRule) -> bool:
    """Whether one rule plainly matches all that another does."""
    if (
        (first.is_about_tools, first.is_about_own_tools) != (second.is_about_tools, second.is_about_own_tools)
        or (second.risk and first.is_about_all and first.level == "allow")
        or (first.risk and not (second.risk and {*first.risk} >= {*second.risk}))
        or first.when not in ("", second.when)
        or first.until_ms is not None
    ):
        return False
    return (
        all(
            _names_cover(getattr(first, key) or ["*"], getattr(second, key) or ["*"])
            for key in ("server", "tool", "project")
        )
        and first.read_only in (None, second.read_only)
        and first.destructive in (None, second.destructive)
        and (not first.who or (bool(second.who) and _members(policy, first) >= _members(policy, second)))
        and _names_cover(first.fetch, second.fetch)
        and all(_runs_cover(first, pattern) for pattern in second.run)
        and all(_paths_cover(getattr(first, key), path) for key in ("read", "write") for path in getattr(second, key))
    )


def _names_cover(first: Sequence[str], second: Sequence[str]) -> bool:
    return all(name in first or name_matches((glob for glob in first if "?" not in glob), name) for name in second)


def _runs_cover(first: PolicyRule, pattern: str) -> bool:
    command = ShellCommand(words := tuple(shlex.split(pattern)), words[1:], read_words(words))
    return any(globs.command_matches(own, command, as_prefix=first.level == "allow") for own in first.run)


def _paths_cover(first: Sequence[str], path: str) -> bool:
    folders = [glob.removesuffix("**") for glob in first if glob.endswith("**")]
    return path in first or any(path.startswith(folder) and (folder or path[0] not in "/~") for folder in folders)
