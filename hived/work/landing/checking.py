"""Running the checkout's hooks and the project's checks on what will land."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

import trio

from hive_protocol.projections.sessions import CheckResult
from hived.base.git.names import git_folder
from hived.base.sandbox.srt import Confinement
from hived.base.wording import listed, printable
from hived.core.device.device import Device
from hived.core.log.log import now_ms
from hived.work.checks import run_check
from hived.work.landing.job import Job, WorkError, since


class LandingChecks:
    def __init__(self, device: Device) -> None:
        self._secrets = device.secrets
        self._outputs = device.folder.path / "last-check"

    async def run(
        self, job: Job, commands: Sequence[str], limit_s: int, confinement: Confinement | None
    ) -> list[CheckResult]:
        results, head = [], await job.head()
        for command in commands:
            job.clone.tell(f"Running {command}")
            took_ms = await self._require(
                job, f"the check `{command}`", command, job.store.folder(job.place), limit_s, confinement
            )
            await self._require_unchanged(job, f"`{command}`", head)
            results.append(CheckResult(self._secrets.mask(printable(command))[:1000], 0, took_ms))
        return results

    async def run_hooks(self, job: Job, tip: str | None, limit_s: int) -> None:
        """Put commits that were made in the session to the checkout's hooks, which an agent may have skipped."""
        folder, git, head = job.likeness.hooks or Path(os.devnull), job.unhooked, await job.head()
        if os.access(hook := folder / "commit-msg", os.X_OK):
            file = git_folder(git.folder) / "HIVE_MESSAGE"
            for message in await git.names(
                "log", "--no-show-signature", "--no-merges", "-z", "--format=%B", head, *since(tip)
            ):
                file.write_bytes(os.fsencode(message))
                title = f"your commit-msg hook, given `{message.splitlines()[0][:80]}`,"
                await self._require(job, title, shlex.join([str(hook), str(file)]), git.folder, limit_s)
        if tip and os.access(hook := folder / "pre-commit", os.X_OK):
            job.clone.tell("Running the pre-commit hook")
            await git.run("update-ref", "--no-deref", "HEAD", tip)  # The hook now finds all the work staged.
            try:
                await self._require(job, "your pre-commit hook", shlex.quote(str(hook)), git.folder, limit_s)
            finally:
                with trio.CancelScope(shield=True):
                    await git.run("symbolic-ref", "HEAD", f"refs/heads/{job.branch}")
            await self._require_unchanged(job, "your pre-commit hook", head)

    async def refused_version(self, job: Job, known: Sequence[str | None], limit_s: int) -> str | None:
        """The first commit that the pre-commit hook refuses for a version of a file which a later commit replaced."""
        hook, git = (job.likeness.hooks or Path(os.devnull)) / "pre-commit", job.unhooked
        if not os.access(hook, os.X_OK):
            return None
        words = ("rev-list", "--topo-order", "--no-merges", "--min-parents=1", "HEAD", *since(*known))
        later: set[str] = set()
        try:
            for commit in (await git.run(*words)).split():
                names = set(await git.names("diff-tree", "-r", "-z", "--name-only", "--no-commit-id", commit))
                if not later.isdisjoint(names):
                    await git.run("checkout", "--quiet", "--force", "--detach", commit)
                    await git.run("update-ref", "--no-deref", "HEAD", f"{commit}^")
                    if (
                        await run_check(job.processes, shlex.quote(str(hook)), git.folder, job.variables, limit_s)
                    ).code:
                        return commit
                later |= names
            return None
        finally:
            with trio.CancelScope(shield=True):
                await git.run("checkout", "--quiet", "--force", job.branch, "--")

    async def _require(
        self, job: Job, title: str, command: str, folder: Path, limit_s: int, confinement: Confinement | None = None
    ) -> int:
        """Returns how many milliseconds it took."""
        variables = {**job.variables, **job.store.variables(job.id)}
        ran = await run_check(job.processes, command, folder, variables, limit_s, confinement)
        if ran.code:
            saved = await self.save(f"{job.place.slug}.log", ran.output)
            ending = self._secrets.mask("\n".join(ran.ending(40)))
            raise WorkError(
                f"{title} exited {ran.code}: {' | '.join(ending.splitlines()[-5:])}",
                f"its output is in {saved}; put it right",
                f"Make it pass. Its output ends:\n{ending}",
            )
        return ran.took_ms

    async def _require_unchanged(self, job: Job, title: str, head: str) -> None:
        changed = [name for name, is_tracked in (await job.clone.status()).items() if is_tracked]
        if changed or await job.head() != head:
            raise WorkError(
                f"{listed(changed) or 'the branch'} changed while {title} ran",
                f"that is undone, and kept as a patch in {self._outputs}; run it yourself, and commit what it changes",
                "Run it, and commit what it changes.",
            )

    async def keep_patch(self, slug: str, patch: str) -> None:
        """A person may have edited a file while the checks ran, so a change is never just thrown away."""
        await self.save(f"{slug}-{now_ms()}.patch", f"{patch}\n")

    async def save(self, name: str, text: str) -> Path:
        await trio.Path(self._outputs).mkdir(exist_ok=True)
        await trio.Path(self._outputs / name).write_bytes(os.fsencode(text))
        return self._outputs / name
