"""The HIVE Review. The daemon writes it from what it measured, so no role can claim more."""

import re
from collections.abc import Iterable, Sequence

from hive_protocol.projections.runs import Run
from hived.base.wording import plain
from hived.work.council import evidence
from hived.work.council.machine import Conclusion

REVIEW_BYTES = 60_000
_ITEMS = 40
_CHARACTERS = 600


def review(run: Run, ending: Conclusion, tree: str, files: Sequence[str], leftovers: Sequence[str]) -> str:
    status, judged, forged = ending.status.capitalize(), run.last("sentinel"), run.last("forger")
    backing = list(zip(run.contract.criteria, evidence.backing(run), strict=True))
    is_current = judged is not None and (judged.tree == tree or run.steps[-1].handoff.role == "scribe")
    latest = evidence.fresh(run, tree)
    fields: dict[str, str | list[str]] = {"Goal": run.contract.goal}
    if ending.status in ("complete", "partial"):
        fields["Result"] = run.steps[-1].handoff.summary
        fields["Changes"] = forged.handoff.summary if forged else "None"
    if run.preset == "audit":
        fields["Findings"] = [
            f"{finding.claim} ({', '.join([step.handoff.role, finding.confidence, *finding.evidence])})"
            for step in run.steps
            for finding in step.handoff.findings
        ]
    fields["Verification"] = [
        *[f"Sentinel's verdict: {judged.objection or judged.handoff.verdict or 'none'}" if judged else "No verdict"],
        *(
            f"{c}: exit {latest[c].exit} on tree {tree[:12]}" if c in latest else f"{c}: not run"
            for c in run.contract.checks
        ),
        *(
            f"{text}: {('only ' if how == 'inspected' else '')}{how} ({', '.join(cited)})"
            if how and is_current
            else f"{text}: no evidence"
            for text, (how, cited) in backing
        ),
    ]
    notes = [text for step in run.steps for text in step.handoff.limitations] + list(
        judged.handoff.risks if judged else ()
    )
    fields["Limitations"] = notes + (
        [f"Left by the checks, and not measured: {', '.join(leftovers)}"] if leftovers else []
    )
    if ending.status != "complete":
        fields["Completed"] = [f"{step.handoff.role}: {step.handoff.summary}" for step in run.steps]
        fields["Remaining"] = [text for text, (how, _) in backing if not (how and is_current)] or ["Clear the blocker"]
        fields["Blocker"], fields["Next action"] = ending.blocker, ending.next_action
    fields["Files affected"] = list(files)
    shown = "\n\n".join(f"**{title}:**{_shown(value)}" for title, value in fields.items())
    body = shown.encode(errors="replace")[:REVIEW_BYTES].decode(errors="ignore")
    return f"## HIVE Review \u2014 {status}\n\n{body}\n\n**Final status:** {status}\n"


def _shown(value: str | Iterable[str]) -> str:
    if isinstance(value, str):
        return f" {_text(value)}"
    items = list(value)
    more = [f"and {len(items) - _ITEMS} more"] if len(items) > _ITEMS else []
    return "".join(f"\n- {_text(item)}" for item in [*items[:_ITEMS], *more]) or " None"


def _text(text: str) -> str:
    """Put text on one line, so that it is never read as markup."""
    line = plain(" ".join(text.split()))
    escaped = re.sub(r"[\\*<\[&~`]|^[#>+-]|(?<!\w)_", r"\\\g<0>", line[:_CHARACTERS])
    return escaped + ("..." if len(line) > _CHARACTERS else "")
