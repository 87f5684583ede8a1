"""Telling when a checkout's policy file is not what is in force."""

from pathlib import Path

from hived.api.caller import Caller
from hived.api.errors import HiveWarning
from hived.base.texts import ParseError, parsed_in_thread, read_small, stamp_of
from hived.core.core import Core
from hived.govern.enforcing.policies import Policies
from hived.policy.file import POLICY_FILE, PolicyFile


class CheckoutPolicies:
    def __init__(self, core: Core, policies: Policies) -> None:
        self._replica = core.writer.replica
        self._policies = policies
        self._read: dict[Path, tuple[object, PolicyFile | ParseError | None]] = {}

    async def warnings(self, caller: Caller) -> list[HiveWarning]:
        if caller.project is None or (file := await self._file(path := caller.project / POLICY_FILE)) is None:
            return []
        try:
            if isinstance(file, ParseError):
                return [HiveWarning("policy-file", file.message, "the policy in force is not affected")]
            wanted = file.with_keys(self._replica.membership, self._policies.people())
        except ParseError as error:
            return [error.warning("policy-file")]
        versions = [one.policy for one in self._policies.in_force() if one.name == file.name]
        if not versions:
            return [HiveWarning("policy-file", f"{path} is not in force", "an admin can run `hive policy apply`")]
        if wanted not in versions:
            return [HiveWarning("policy-file", f"{path} differs from the policy in force", "see `hive policy diff`")]
        return []

    async def _file(self, path: Path) -> PolicyFile | ParseError | None:
        def read() -> PolicyFile | None:
            return None if (content := read_small(path)) is None else PolicyFile(content, path)

        if (stamp := stamp_of(path)) != self._read.get(path, (None,))[0]:
            try:
                self._read[path] = stamp, await parsed_in_thread(path, read)
            except ParseError as error:
                self._read[path] = stamp, error
        return self._read[path][1] if stamp else None
