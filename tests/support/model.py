"""The merge rules in their plainest form, written apart from the code that they check."""

from collections import defaultdict
from pathlib import Path

from hive_protocol.commit import Class
from hive_protocol.events import Setting, event_id, resolve
from hive_protocol.projections import SETTINGS, policy
from hive_protocol.projections.grants import Authority
from hive_protocol.replica import counts
from hived.policy.actions import Situation, ToolUse
from hived.policy.deciding import Rulebook, RuleSet, decide

STRICTNESS = ["allow", None, "ask", "deny"]
GUARDING = [
    policy.PolicyRule("ask", server=("a",)),
    policy.PolicyRule("deny", server=("b",)),
    policy.PolicyRule("ask", server=("c",), approvers=("admins",)),
]


def live_writes(replica):
    """For each register: the counted writes that no counted write replaces, even through void ones."""
    registers = defaultdict(dict)
    for stored in replica.archive.of_class(Class.STATE):
        commit = stored.commit
        for index, event in enumerate(SETTINGS.read(commit.records)):
            if isinstance(event, Setting):
                replaces = [resolve(ref, commit.id) for ref in event.replaces]
                write = (counts(replica.membership, stored, index, event), replaces, event)
                registers[event.table, event.key(commit.header.author)][event_id(commit.id, index)] = write
    return {register: _live(writes) for register, writes in registers.items()}


def _live(writes):
    replaced, pending = set(), [id for counted, ids, _ in writes.values() if counted for id in ids]
    while pending:
        id = pending.pop()
        if id in writes and id not in replaced:
            replaced.add(id)
            pending += writes[id][1]
    return {id: event for id, (counted, _, event) in writes.items() if counted and id not in replaced}


def check(replica):
    for (table, key), live in live_writes(replica).items():
        ranked = replica.state.live(table, key)
        assert {write.id for write in ranked} == live.keys(), f"the live writes of {table} {key} differ"
        if live and table in ("trust", "locks"):
            strictest = max((event.level for event in live.values()), key=STRICTNESS.index)
            assert ranked[0].event.level == strictest, f"a merge widened trust in {key}"
        if table == "policies":
            check_policies(replica, live)
        if table == "project switches" and any(event.on is False for event in live.values()):
            assert ranked[0].event.on is False, "a project's disable lost a merge"
        for kind in {event.kind for event in live.values()} & {"mcp.disabled", "mcp.removed"}:
            assert ranked[0].event.kind == kind, f"{kind} lost a merge"


def check_policies(replica, live):
    """No call is more allowed than by each live version, and each of those is an admin's."""
    state, situation = replica.state, Situation("", "", "", Path("/"), Path("/"), 0)
    rulebook = Rulebook([RuleSet("p", write.event.policy) for write in policy.in_force(state)])
    assert all(replica.membership.role(write.author) == "admin" for write in state.live("policies", ("p",)))
    for event in live.values():
        for rule in event.policy.rules if event.kind == "policy.applied" else ():
            level = decide(rulebook, ToolUse(rule.server[0], "x", {}, {}), situation).level
            assert STRICTNESS.index(level) >= STRICTNESS.index(rule.level), "a merge widened a policy"


def may_grant(replica, approver, exemption, asker):
    present, live = {member.key: member.role for member in replica.membership.present()}, live_writes(replica)
    pairs = [{one.device, one.beside} for (table, _), own in live.items() if table == "people" for one in own.values()]
    person = {approver}
    for _ in pairs:
        person = person.union(*(pair for pair in pairs if pair & person))
    versions = [one for one in live.get(("policies", ("asked",)), {}).values() if one.kind == "policy.applied"]
    rule = next((one for v in versions for one in v.policy.rules if policy.rule_id(one) == exemption.rule_id), None)
    if not rule or exemption.policy != "asked" or present.get(approver, "viewer") == "viewer":
        return False
    if rule.approvers:
        return present[approver] == "admin" and asker not in person
    return present[approver] == "admin" or (asker in person and rule.level == "ask")


def check_grants(replica):
    """A grant holds only with its rule and its approver, unrevoked, for somebody else if need be, and for no freeze."""
    authors = {stored.commit.id: stored.commit.header.author for stored in replica.archive.of_class(Class.STATE)}
    holding = {
        id
        for (table, _), live in live_writes(replica).items()
        if table == "grants" and all(event.kind == "grant.given" for event in live.values())
        for id, event in live.items()
        if may_grant(replica, authors[id[:32]], event.exemption, event.to)
    }
    assert {write.id for write in Authority(replica.state, replica.membership).grants()} == holding, "the grants differ"


def check_todos(replica, board):
    """A board that followed each commit as it came has the queue, the cycles and the holders that the state gives."""
    state, present = replica.state, {member.key for member in replica.membership.present()}

    def winners(table, todo):
        return [write for key in state.registers(table) if key[0] == todo for write in state.live(table, key)[:1]]

    created = {id: writes[0] for (id,) in state.registers("todos") if (writes := winners("todos", id))}
    fields = {id: {w.event.field: w.event.value for w in winners("todo fields", id)} for id in created}
    blockers = {id: {w.event.by for w in winners("todo blockers", id) if w.event.on} & created.keys() for id in created}
    behind = {id: set(others) for id, others in blockers.items()}
    for via in created:
        behind = {id: others | behind[via] if via in others else others for id, others in behind.items()}
    ready = []
    for id, write in created.items():
        claims = [w for w in winners("todo claims", id) if w.event.kind == "todo.claimed" and w.author in present]
        holder = min(claims, key=lambda claim: (claim.event.tentative, claim.time_ms, claim.id), default=None)
        assert next(iter(board.todos[id].claims), None) == holder, f"another claim holds {id}"
        cycle = {other for other in behind[id] if id in behind[other]} | {id}
        assert board.cycles.get(id, {id}) == cycle, f"the cycle of {id} differs"
        is_blocked = any(fields[other].get("status") != "done" for other in blockers[id] - cycle)
        if fields[id].get("status", "open") == "open" and not claims and not is_blocked:
            priority = [w.event.priority for w in winners("todo priorities", id)] or [2]
            ready.append((priority[0], write.depth, write.id, id))
    assert [todo.id for todo in board.ready("", ["second"])] == [rank[-1] for rank in sorted(ready)], (
        "the queue differs"
    )
