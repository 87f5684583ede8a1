"""How much of a file is in force, given the version of it that this device's owner last approved.

A checkout can change under anyone's hands. So whatever runs a command, widens what agents may do
or turns the audit down stays as it was approved, and everything else follows the file at once.
"""

from msgspec.structs import replace

from hive_protocol.projections.calls import AUDIT_LEVELS
from hived.core.config.schema import Agents, Audit, Config, Rule, Spawn, Target, WorkSandbox

DEFAULT_DEPTH = 1


def in_force(wanted: Config, approved: Config) -> Config:
    # Dropping a check lowers the bar for agents, so that waits too. Moving one to the top of the file does not.
    checked = wanted if wanted.all_checks == approved.all_checks else approved
    return replace(
        wanted,
        checks=checked.checks,
        rules=tuple(_rule(rule, approved.rules) for rule in wanted.rules),
        agents=_agents(wanted.agents, approved.agents),
        spawn=_spawn(wanted.spawn, approved.spawn),
        council=replace(wanted.council, checks=checked.council.checks, roles=approved.council.roles),
        sandbox=WorkSandbox(
            tuple(host for host in wanted.sandbox.hosts if host in approved.sandbox.hosts),
            tuple(path for path in wanted.sandbox.write if path in approved.sandbox.write),
        ),
        audit=Audit(max(wanted.audit.calls, approved.audit.calls, key=AUDIT_LEVELS.index)),
    )


def default_depth(spawn: Spawn) -> int:
    return DEFAULT_DEPTH if spawn.max_depth is None else spawn.max_depth


def target_depth(spawn: Spawn, target: Target) -> int:
    return default_depth(spawn) if target.max_depth is None else target.max_depth


def _rule(rule: Rule, approved: tuple[Rule, ...]) -> Rule:
    earlier = [other for other in approved if other.pattern == rule.pattern] or [Rule()]
    for setting in ("copy", "commands", "windows"):
        value = getattr(rule, setting)
        is_inert = not value or (setting == "windows" and not any(w.agent or w.command for w in value))
        if not is_inert and all(getattr(other, setting) != value for other in earlier):
            rule = replace(rule, **{setting: getattr(earlier[-1], setting)})
    return rule


def _agents(wanted: Agents, approved: Agents) -> Agents:
    return replace(
        wanted,
        default=approved.default,
        allow=tuple(name for name in wanted.allow if name in approved.allow),
        max_live=min(wanted.max_live, approved.max_live),
        max_sessions=min(wanted.max_sessions, approved.max_sessions),
        profiles={name: approved.profiles[name] for name in wanted.profiles if name in approved.profiles},
    )


def _spawn(wanted: Spawn, approved: Spawn) -> Spawn:
    granted = wanted
    if default_depth(wanted) > default_depth(approved):
        granted = replace(wanted, max_depth=approved.max_depth)
    targets = {}
    for name, target in wanted.targets.items():
        if name in approved.targets:
            limit = target_depth(approved, approved.targets[name])
            targets[name] = target if target_depth(granted, target) <= limit else Target(limit)
    return replace(granted, targets=targets)
