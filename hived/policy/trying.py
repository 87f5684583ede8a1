"""Judging calls that are not being made, and counting what each rule would do to them."""

from collections.abc import Mapping, Sequence

from hive_protocol.projections.policy import PolicyRule
from hived.api.policy import StoppedCall, Trial, TriedRule
from hived.policy.actions import Action, OtherTool, Situation
from hived.policy.deciding import RuleSet, Ruling, all_rulings, parts_of, strictest
from hived.policy.risks.finding import RiskFinder
from hived.policy.risks.looking import GitLook


class RuleTally:
    def __init__(self, policies: Sequence[RuleSet], look: GitLook) -> None:
        self._policies = policies
        self._look = look
        self._rules = {
            (one.name, number): TriedRule(
                policy=one.name, rule=number, level=rule.level, calls=0, maybe=0, members=0, says=summary(rule)
            )
            for one in policies
            for number, rule in enumerate(one.policy.rules, 1)
        }
        self.trial = Trial(calls=0, rules=list(self._rules.values()), stopped=[], notes=[])

    def count(
        self, text: str, actions: Sequence[Action], situation: Situation, known: Mapping[str, bool] | None = None
    ) -> None:
        """Blocks. `known` holds the risks that were looked for when the call was made."""
        self._look.restart_clock()
        parts = [part for one in actions for part in parts_of(one, situation, self._policies)] or [OtherTool(text)]
        rulings = all_rulings(self._policies, parts, situation, RiskFinder(self._look, known=known))
        certain = [one for one in rulings if not self._is_doubtful(one)]
        ruling = strictest(certain if any(one.level != "allow" for one in certain) else rulings)
        self.trial["calls"] += 1
        if not (tried := self._rules.get((ruling.policy or "", ruling.rule or 0))):
            return
        tried["members"] = 1
        tried["maybe" if self._is_doubtful(ruling) else "calls"] += 1
        if ruling.level != "allow" and not self._is_doubtful(ruling):
            why = f"{ruling.finding.risk}, as {ruling.finding.harm}" if ruling.finding else ruling.reason
            self.trial["stopped"].append(StoppedCall(line=text, level=ruling.level, rule=tried["rule"], why=why))

    def _is_doubtful(self, ruling: Ruling) -> bool:
        return self._look.is_blind and ruling.finding is not None and not ruling.finding.is_certain


def summary(rule: PolicyRule) -> str:
    """A rule's conditions, in a few words."""
    keys = ("risk", "run", "read", "write", "fetch", "server", "tool", "project")
    said = [f"{key} {', '.join(values)}" for key in keys if (values := getattr(rule, key))]
    said += [
        f"{key} {value}".lower() for key in ("read_only", "destructive") if (value := getattr(rule, key)) is not None
    ]
    return "; ".join([*said, *([f"when {' '.join(rule.when.split())}"] if rule.when else [])]) or "every call"
