"""What a finding may cite: a check that the daemon ran, or lines of a file."""

import re
from collections.abc import Callable
from typing import Literal

from hive_protocol.projections.runs import Finding, Run, RunChecked

Backing = Literal["measured", "inspected"]

CHECK = re.compile(r"check:(\d{1,9})")
LINES = re.compile(r"(.+):(\d{1,9})(?:-(\d{1,9}))?")


def fresh(run: Run, tree: str) -> dict[str, RunChecked]:
    """The latest run of each check on exactly these files."""
    return {check.command: check for check in run.checks if check.tree == tree}


def unmet(run: Run, tree: str) -> list[str]:
    """The checks that fail on these files, or have not run on them."""
    latest = fresh(run, tree)
    return [command for command in run.contract.checks if command not in latest or latest[command].exit]


def faults(finding: Finding, run: Run, tree: str, count_lines: Callable[[str], int | None]) -> list[str]:
    """What is wrong with a finding's evidence."""
    found, checks = [], {check.number: check for check in run.checks}
    for cited in finding.evidence:
        if number := CHECK.fullmatch(cited):
            if (check := checks.get(int(number[1]))) is None:
                found.append(f"{cited} was never run")
            elif check.tree != tree:
                found.append(f"{cited} is stale, because files have changed since")
            elif check.exit and finding.criterion:
                found.append(f"{cited} failed with status {check.exit}, so it cannot show that a criterion is met")
        elif lines := LINES.fullmatch(cited):
            if not 1 <= int(lines[2]) <= int(lines[3] or lines[2]) <= (count_lines(lines[1]) or 0):
                found.append(f"{cited} does not exist")
        else:
            found.append(f"{cited} is not evidence: write check:N, PATH:LINE or PATH:FIRST-LAST")
    if finding.confidence == "high" and not any(map(CHECK.fullmatch, finding.evidence)):
        found.append("high confidence must cite a check that council_check ran")
    if finding.confidence == "medium" and not finding.evidence:
        found.append("medium confidence must cite lines of a file")
    if finding.criterion is not None and not 1 <= finding.criterion <= len(run.contract.criteria):
        found.append(f"there is no criterion {finding.criterion}")
    return found


def backing(run: Run) -> list[tuple[Backing | None, tuple[str, ...]]]:
    """How Sentinel's last handoff backs each criterion, and with what."""
    step, found = run.last("sentinel"), list[tuple[Backing | None, tuple[str, ...]]]()
    findings = [finding for finding in step.handoff.findings if finding.confidence != "low"] if step else []
    for number in range(1, len(run.contract.criteria) + 1):
        cited = tuple(dict.fromkeys(item for f in findings if f.criterion == number for item in f.evidence))
        found.append(("measured" if any(map(CHECK.fullmatch, cited)) else "inspected" if cited else None, cited))
    return found
