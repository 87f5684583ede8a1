"""`hive trust list`: every rule about tools, with its source."""

import itertools
from collections.abc import Iterable, Iterator

from hive_protocol.membership import Membership
from hive_protocol.projections import policy, trust
from hive_protocol.projections.people import People
from hive_protocol.projections.policy import PolicyRule
from hive_protocol.projections.trust import EVERY_TOOL, TrustRule
from hive_protocol.registers import View
from hived.api.policy import TrustReport
from hived.core.log.feed import iso_time


def rule_reports(view: View, membership: Membership, now_ms: int, own: Iterable[TrustRule] = ()) -> list[TrustReport]:
    people = People(view, membership)
    names = {key.hex(): people.name_of(key) for key in membership.members}
    settings = [
        TrustReport(
            server=rule.server,
            tool=rule.tool,
            session=rule.session,
            level=rule.level,
            locked=rule.source == "lock",
            author=membership.name_of(rule.write.author) if rule.write else "this device",
            source=rule.source,
            policy=None,
            rule=None,
            only="",
        )
        for rule in (*trust.rules(view), *own)
    ]
    return settings + [
        TrustReport(
            server=server,
            tool=tool,
            session=None,
            level=rule.level,
            locked=True,
            author=membership.name_of(write.author),
            source="policy",
            policy=write.event.name,
            rule=number,
            only=", ".join(_conditions(rule, names)),
        )
        for write in policy.in_force(view)
        for number, rule in enumerate(write.event.policy.rules, 1)
        if rule.is_about_tools and (rule.until_ms is None or now_ms < rule.until_ms)
        for server, tool in itertools.product(rule.server or ["*"], rule.tool or [EVERY_TOOL])
    ]


def _conditions(rule: PolicyRule, names: dict[str, str]) -> Iterator[str]:
    for mark, wanted in (("read-only", rule.read_only), ("destructive", rule.destructive)):
        if wanted is not None:
            yield f"if {mark}" if wanted else f"if not {mark}"
    if rule.risk:
        yield f"if it {' or '.join(rule.risk)}"
    if rule.when:
        yield f"when {rule.when}"
    if rule.who:
        yield f"for {' or '.join(names.get(one, one) for one in rule.who)}"
    if rule.project:
        yield f"in {' or '.join(rule.project)}"
    if rule.until_ms is not None:
        yield f"until {iso_time(rule.until_ms)}"
