"""The policies in force, and each caller's situation under them."""

import functools
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import trio

from hive_protocol.projections import policy
from hive_protocol.projections.calls import AUDIT_LEVELS, AuditLevel
from hive_protocol.projections.grants import Authority, Exemption
from hive_protocol.projections.policy import Policy, PolicyRule
from hive_protocol.projections.trust import TrustRule
from hived.api.caller import Caller
from hived.base.git.branches import Branches
from hived.base.git.names import top_folder
from hived.core.core import Core
from hived.core.log.log import now_ms
from hived.core.runtime.changes import Topic
from hived.policy import conditions
from hived.policy.actions import Situation
from hived.policy.deciding import Rulebook, RuleSet, Ruling


class Policies:
    def __init__(self, core: Core) -> None:
        writer, device = core.writer, core.device
        self.repositories = core.repositories
        self.people = core.people
        self._replica = writer.replica
        self._key = writer.key
        self._memory = writer.memory
        self._clone_folders = device.folder.clone_folders()
        self._branches = Branches()
        self._roots = functools.lru_cache(1024)(self._root)
        self._by_event: dict[bytes, RuleSet] = {}
        self.in_force = device.changes.cached([Topic.POLICY], self._rule_sets)
        self.authors = device.changes.cached(
            [Topic.POLICY], lambda: policy.admins_only(self._replica.state, self._replica.membership)
        )
        """Whose definitions and enables of servers count. None if everyone's do."""
        self.authority = device.changes.cached(
            [Topic.POLICY], lambda: Authority(writer.replica.state, writer.replica.membership)
        )
        self.grants = device.changes.cached(
            [Topic.POLICY], lambda: [one for one in self.authority().grants() if one.event.until_ms > now_ms()]
        )
        self._asks_branch = device.changes.cached(
            [Topic.POLICY], lambda: any("branch" in conditions.names_used(rule.when) for rule in self.rules())
        )

    def rules(self) -> list[PolicyRule]:
        return [rule for rule_set in self.in_force() for rule in rule_set.policy.rules]

    def is_guarding(self) -> bool:
        """Whether a policy speaks of what an agent does without the gateway."""
        is_known = self.barring_personal() is not None or any(rule.is_about_own_tools for rule in self.rules())
        return is_known or bool(self._memory.lost_restrictions)

    def barring_personal(self) -> str | None:
        """The name of a policy that allows no personal servers."""
        return self.first_that(lambda policy: not policy.personal_servers)

    def first_that(self, says: Callable[[Policy], bool]) -> str | None:
        return next((one.name for one in self.in_force() if says(one.policy)), None)

    def required_audit(self) -> AuditLevel:
        return max((one.policy.audit for one in self.in_force()), key=AUDIT_LEVELS.index, default="none")

    def rulebook(self, personal: Sequence[TrustRule] = ()) -> Rulebook:
        return Rulebook(self.in_force(), self._replica.state, personal)

    def repository_of(self, caller: Caller) -> str:
        return caller.repository or self.repositories.name_of(caller.project or caller.elsewhere)

    def situation(self, caller: Caller, device: bytes | None = None) -> Situation:
        device, folder = device or self._key, caller.folder or Path.home()
        member, root = self.people().name_of(device), self._roots(folder, caller.project)
        return Situation(
            device.hex(),
            member,
            name := self.repository_of(caller),
            root,
            folder,
            now_ms(),
            caller.session,
            None,
            caller.outer_sessions,
            self.repositories.aliases(name),
            devices := self.people().devices(device),
            self.granted(devices, caller.conversation) if self.grants() else {},
        )

    def is_frozen(self) -> bool:
        """Whether a freeze stops all of this person's calls. No folder is exempt from that."""
        situation = self.situation(Caller())
        frozen = (one for one in self.in_force() if policy.is_freeze(one.name))
        return any(rule.run and one.binds(rule, situation) for one in frozen for rule in one.policy.rules)

    def granted(self, devices: frozenset[str], conversation: str | None) -> dict[Exemption, str]:
        """The grants that hold now for a person: in one conversation, or with None, in any."""
        events = (one.event for one in self.grants() if one.event.to.hex() in devices and now_ms() < one.event.until_ms)
        return {
            one.exemption: one.grant for one in events if conversation is None or one.conversation in ("", conversation)
        }

    def number_of(self, name: str, id: str) -> int | None:
        """Where a rule stands now."""
        rules = (pair for one in self.in_force() if one.name == name for pair in enumerate(one.policy.rules, 1))
        return next((number for number, rule in rules if policy.rule_id(rule) == id), None)

    async def situation_now(self, caller: Caller, device: bytes | None = None, cwd: Path | None = None) -> Situation:
        """A caller's situation, with the branch looked up if a rule asks for it."""
        situation = self.situation(caller, device)._replace(branch="")
        if self._asks_branch():
            situation = situation._replace(branch=await self.branch_of(cwd, caller.folder))
        return situation._replace(cwd=cwd) if cwd else situation

    async def branch_of(self, *starts: Path | None) -> str:
        folders = (one for start in starts if start for one in (start, *start.parents))
        with suppress(OSError, StopIteration):
            return await self._branches.of(next(one for one in folders if (one / ".git").exists()))
        return ""

    def travelling(self, situation: Situation) -> Situation:
        """The same situation for a worker thread, which can follow a command into another repository."""

        async def look(top: Path) -> Situation:
            there = situation._replace(branch=await self.branch_of(top))
            if top != top_folder(situation.root):
                await self.repositories.refresh(top, is_trusted=False)
                name = self.repositories.name_of(top)
                there = there._replace(project=name, aliases=self.repositories.aliases(name)) if name else there
            return there

        in_repository = functools.cache(lambda top: trio.from_thread.run(look, top))

        def at(path: Path) -> Situation:
            with suppress(OSError):
                if ((top := top_folder(Path(os.path.realpath(path)))) / ".git").exists():
                    return in_repository(top)
            return situation

        return situation._replace(at=at)

    def closing(self, server: str, repository: str) -> Ruling | None:
        """The rule that denies the whole of a server to this device."""
        if not (rule_sets := self.in_force()):
            return None
        names = repository, self.repositories.aliases(repository)
        rulings = (
            rule_set.closing(server, self.people().devices(self._key), names, now_ms()) for rule_set in rule_sets
        )
        return next(filter(None, rulings), None)

    def cause(self, ruling: Ruling) -> str:
        return ruling.cause(self._replica.membership.name_of)

    def reason(self, ruling: Ruling) -> str:
        """A rule's own words, or else what decided."""
        return ruling.reason if ruling.policy else self.cause(ruling)

    def _rule_sets(self) -> list[RuleSet]:
        self._by_event = {
            write.id: self._by_event.get(write.id) or RuleSet(write.event.name, write.event.policy, write)
            for write in policy.in_force(self._replica.state)
        }
        return list(self._by_event.values())

    def _root(self, folder: Path, project: Path | None) -> Path:
        """An agent may have been started in a folder below it."""
        root = next((p for p in (folder, *folder.parents) if p == project or p.parent in self._clone_folders), folder)
        if project and root.parent in self._clone_folders:  # the project may be one folder of its repository
            return inner if (inner := root / project.relative_to(top_folder(project))).is_dir() else root
        return root
