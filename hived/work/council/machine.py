"""The council's rules, as a function from a run, a handoff and what was measured to the next step. It does no I/O."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from hive_protocol.projections.runs import Handoff, Preset, Role, Run, RunAdvanced
from hived.api.errors import HiveError
from hived.work.council import evidence, scope

_EVERYONE: tuple[Role, ...] = ("queen", "scout", "architect", "forger", "sentinel", "scribe")
ROLES: dict[Preset, tuple[Role, ...]] = {
    "quick": ("queen", "forger", "sentinel"),
    "standard": _EVERYONE,
    "deep": _EVERYONE,
    "audit": ("queen", "scout", "architect", "sentinel", "scribe"),
}
REPAIRS: dict[Preset, int] = {"quick": 1, "standard": 2, "deep": 2, "audit": 0}
_OWN_PARTS = {
    "preset": ("queen",),
    "skip": ("queen",),
    "scope": ("queen", "architect"),
    "verdict": ("sentinel",),
    "scenarios": ("sentinel",),
}


class Facts(NamedTuple):
    tree: str
    changed: Sequence[str]
    """The files that differ from when this role's turn began."""
    count_lines: Callable[[str], int | None]


class Conclusion(NamedTuple):
    status: Literal["complete", "partial", "blocked", "failed"]
    blocker: str = ""
    next_action: str = ""


def require_turn(run: Run, role: Role) -> None:
    if run.end:
        raise HiveError(f"the run {run.id} has ended: {run.status}", f"see `hive council review {run.id}`")
    if role != run.role:
        raise HiveError(f"it is {run.role}'s turn, not {role}'s", "council_status gives that role's brief")


def require_fit(run: Run, handoff: Handoff, facts: Facts) -> None:
    """Raises, with all that must be fixed."""
    require_turn(run, handoff.role)
    faults = [
        f"only {' or '.join(who)} gives {part}"
        for part, who in _OWN_PARTS.items()
        if getattr(handoff, part) and handoff.role not in who
    ]
    for number, finding in enumerate(handoff.findings, 1):
        faults += [
            f"finding {number}: {fault}" for fault in evidence.faults(finding, run, facts.tree, facts.count_lines)
        ]
    if not handoff.blocker:
        faults += _own_faults(run, handoff)
        if outside := scope.out_of_scope(run, handoff.role, facts.changed):
            limit = scope.described(run, handoff.role)
            faults.append(
                f"{', '.join(outside[:20])} changed, out of scope: {handoff.role} may change {limit}; undo that"
            )
    if faults:
        raise HiveError(f"{handoff.role}'s handoff is refused: {'; '.join(faults)}", "fix that, and hand off again")


def advance(run: Run, handoff: Handoff, facts: Facts) -> RunAdvanced:
    """For Sentinel and the last role, the checks have been run on `facts.tree`."""
    require_fit(run, handoff, facts)
    role, cycles, objection = handoff.role, run.fix_cycles, ""
    failing = evidence.unmet(run, facts.tree)
    if role == "scribe" and failing and facts.changed and not handoff.blocker:
        raise HiveError(f"scribe's handoff is refused: `{failing[0]}` fails after its changes", "fix or undo them")
    roles = _roles(run, handoff)
    following = next(iter(roles[roles.index(role) + 1 :]), None)
    if handoff.blocker or handoff.verdict == "blocked":
        following = None
    elif role == "sentinel":
        if failing and handoff.verdict != "fail":
            objection = f"the verdict counts as a fail, because the check {failing[0]} does not pass"
        if (failing or handoff.verdict == "fail") and run.preset != "audit":
            may_repair = "forger" in roles and cycles < REPAIRS[run.preset or "standard"]
            following, cycles = ("forger", cycles + 1) if may_repair else (None, cycles)
    return RunAdvanced(run.id, run.length, handoff, facts.tree, following, cycles, objection)


def conclude(run: Run) -> Conclusion:
    """Conclude a run whose last step named no next role."""
    last, judged = run.steps[-1], run.last("sentinel")
    if last.handoff.blocker or last.handoff.verdict == "blocked":
        return Conclusion("blocked", last.handoff.blocker or last.handoff.summary, last.handoff.next_action)
    if judged is None:
        return Conclusion("partial", "Sentinel was dropped, so nothing is verified", "run it again with Sentinel")
    if judged.handoff.verdict == "fail" or judged.objection:
        cause = judged.objection or judged.handoff.summary
        if run.preset == "audit":
            return Conclusion("partial", f"the audit found faults: {cause}", judged.handoff.next_action)
        return Conclusion("failed", f"no repairs are left: {cause}", judged.handoff.next_action)
    if failing := evidence.unmet(run, last.tree):
        return Conclusion("partial", f"the check {failing[0]} no longer passes", f"run {failing[0]}")
    if bare := [str(number) for number, (how, _) in enumerate(evidence.backing(run), 1) if how is None]:
        return Conclusion("partial", f"there is no evidence for criterion {', '.join(bare)}", "verify that by hand")
    return Conclusion("complete")


def _roles(run: Run, handoff: Handoff) -> list[Role]:
    queens = step.handoff if handoff.role != "queen" and (step := run.last("queen")) else handoff
    roles = ROLES[run.contract.preset or queens.preset or "standard"]
    return [role for role in roles if role == "queen" or role not in queens.skip]


def _own_faults(run: Run, handoff: Handoff) -> list[str]:
    preset, roles = run.preset or handoff.preset, _roles(run, handoff)
    is_queen, is_sentinel = handoff.role == "queen", handoff.role == "sentinel"
    changes_files = preset != "audit" and bool({"forger", "scribe"} & set(roles))
    rules = {
        "classify the task with a preset": is_queen and not preset,
        f"the contract fixes the preset at {preset}": is_queen and handoff.preset not in (None, preset),
        "Sentinel cannot be dropped from work that changes files": is_queen
        and changes_files
        and "sentinel" not in roles,
        "give the scope": handoff.role == "architect" and "forger" in roles and not handoff.scope,
        "a scope holds paths within the repository": any(
            not entry.strip() or entry.startswith("/") or ".." in entry.split("/") or entry.count("*") > 8
            for entry in handoff.scope
        ),
        "give the verdict": is_sentinel and not handoff.verdict,
        "name the limitations": handoff.verdict == "pass_with_limitations" and not handoff.limitations,
        "a deep run passes only with the adversarial scenarios that were tried": is_sentinel
        and preset == "deep"
        and handoff.verdict in ("pass", "pass_with_limitations")
        and not handoff.scenarios,
    }
    return [fault for fault, is_broken in rules.items() if is_broken]
