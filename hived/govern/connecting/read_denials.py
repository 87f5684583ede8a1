"""The files that an agent's program must not read by itself, as it does for `@path` and in searches.

A program's own rules know no exception, condition or grant. So only what the policy always denies goes into them.
"""

from pathlib import Path

from hive_protocol.projections.policy import is_freeze, rule_id
from hived.api.caller import Caller
from hived.core.device.device import Device
from hived.govern.enforcing.policies import Policies
from hived.policy.actions import FileUse, Situation
from hived.policy.globs import path_matches
from hived.policy.risks import credentials


def denied_reads(policies: Policies, device: Device) -> list[str]:
    is_everywhere = not device.machine.choices.excepted and len(device.folder.home.workspaces()) == 1
    everywhere = _always_denied(policies, policies.situation(Caller()), is_any_project=True)
    found = [glob for glob in everywhere if is_everywhere or glob.startswith(("/", "~"))]
    is_alike = is_everywhere and not any(rule.project for rule in policies.rules())
    for project in () if is_alike else device.projects():
        globs = _always_denied(policies, policies.situation(Caller(project)), is_any_project=False)
        found += [f"{project}/{glob}" for glob in globs if glob not in found and not glob.startswith(("/", "~"))]
    return list(dict.fromkeys(found))


def denied_reads_in(policies: Policies, project: Path) -> list[str]:
    return _always_denied(policies, policies.situation(Caller(project)), is_any_project=False)


def _always_denied(policies: Policies, situation: Situation, *, is_any_project: bool) -> list[str]:
    denied: list[str] = []
    granted = policies.granted(situation.devices, None)
    for rule_set in (one for one in policies.in_force() if not is_freeze(one.name)):
        excepted: list[str] = []
        for rule in rule_set.policy.rules:
            is_bound = rule_set.binds(rule, situation)
            globs = (
                credentials.as_globs()
                if "reads-credentials" in rule.risk and rule.is_about_tools and rule.is_about_own_tools
                else rule.read
            )
            scopes = {one.scope for one in granted if (one.policy, one.rule_id) == (rule_set.name, rule_id(rule))}
            globs = [glob for glob in globs if scopes.isdisjoint({"reads-credentials", f"read {glob}"})]
            if rule.until_ms is not None and rule.until_ms <= situation.now_ms:
                continue
            if rule.level != "deny":
                excepted += globs if is_bound or (is_any_project and rule.project) else ()
            elif is_bound and not (rule.when or (rule.risk and rule.read)) and not (is_any_project and rule.project):
                denied += [glob for glob in globs if not any(_overlap(glob, one, situation) for one in excepted)]
    return [glob.removeprefix("./") for glob in denied if glob]


def _overlap(one: str, other: str, situation: Situation) -> bool:
    pairs = ((one, other), (other, one))
    return any(path_matches([glob], FileUse("read", path), situation) is not False for glob, path in pairs)
