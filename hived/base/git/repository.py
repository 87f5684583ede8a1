"""A repository, worked on through the git command with a person's environment and settings."""

import os
import shutil
import signal
import tempfile
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT
from typing import Any, Self

import trio

from hived.api.environment import Variables
from hived.base.git.command import GitError, command_line, complaint, environment, follow, not_installed
from hived.base.git.names import git_folder
from hived.base.processes import Processes

GitSettings = list[tuple[str, str]]
SPARSE_FILE = "info/sparse-checkout"


@dataclass(frozen=True)
class Repository:
    folder: Path
    variables: Variables = field(default_factory=lambda: os.environ)
    """These are the variables of the person for whom git runs, such as their ssh agent's socket and their proxy."""
    tell: Callable[[str], None] = field(default=lambda line: None)
    """This function is given each line of progress."""
    store: Path | None = None
    """If there is one, it holds the index and takes the new objects, so that the repository itself stays as it is."""

    def at(self, folder: Path | str) -> Self:
        """Another repository, for the same person."""
        return replace(self, folder=Path(folder))

    def with_settings(self, settings: GitSettings) -> Self:
        """The same repository, with some settings over those of every file."""
        given = self.variables.get("GIT_CONFIG_COUNT", "")
        variables = dict(self.variables)
        for number, (key, value) in enumerate(settings, int(given) if given.isdecimal() else 0):
            variables[f"GIT_CONFIG_KEY_{number}"], variables[f"GIT_CONFIG_VALUE_{number}"] = key, value
            variables["GIT_CONFIG_COUNT"] = str(number + 1)
        return replace(self, variables=variables)

    async def run(self, *words: str, env: Mapping[str, str] = {}, stdin: str = "") -> str:
        """Run a local command, and return its output without the last line feed."""
        return os.fsdecode(await self.raw(*words, env=env, stdin=os.fsencode(stdin))).removesuffix("\n")

    async def raw(self, *words: str, env: Mapping[str, str] = {}, stdin: bytes = b"") -> bytes:
        try:
            done = await trio.run_process(
                command_line(self.folder, words),
                stdin=stdin,
                capture_stdout=True,
                capture_stderr=True,
                check=False,
                env=environment(self.variables) | self._redirections() | dict(env),
                start_new_session=True,
            )
        except FileNotFoundError as error:
            raise not_installed() from error
        if done.returncode:
            raise GitError(complaint(words[0], done.stderr), f"check the repository in {self.folder}")
        return done.stdout

    def _redirections(self) -> dict[str, str]:
        if self.store is None:
            return {}
        return {"GIT_INDEX_FILE": str(self.store / "index"), "GIT_OBJECT_DIRECTORY": str(self.store / "objects")}

    async def attempt(self, *words: str, env: Mapping[str, str] = {}, stdin: str = "") -> str | None:
        try:
            return await self.run(*words, env=env, stdin=stdin)
        except GitError:
            return None

    async def names(self, *words: str, env: Mapping[str, str] = {}, stdin: str = "") -> list[str]:
        """Run a command whose output is separated by NULs."""
        return [name for name in (await self.run(*words, env=env, stdin=stdin)).split("\0") if name]

    async def transfer(self, processes: Processes, *words: str) -> None:
        """Run a command that talks to a remote, signs, or runs hooks. It has no terminal, so nothing can ask."""
        line, env = command_line(self.folder, words), environment(self.variables)
        async with processes.spawn(line, self.folder, env, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT) as run:
            await follow(run, words[0], self.tell)

    @asynccontextmanager
    async def piped(self, words: Sequence[str]) -> AsyncIterator[Any]:
        """Start a command that runs no hook, with a pipe for each stream.

        Unlike `transfer`, it leaves alone what git started to stay, such as a shared ssh connection.
        """
        pipes: dict[str, Any] = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE}
        try:
            run = await trio.lowlevel.open_process(
                command_line(self.folder, words), env=environment(self.variables), start_new_session=True, **pipes
            )
        except FileNotFoundError as error:
            raise not_installed() from error
        try:
            yield run
        finally:
            with trio.CancelScope(shield=True):
                if run.poll() is None:
                    with suppress(OSError):
                        os.killpg(run.pid, signal.SIGKILL)
                await run.wait()
                for pipe in filter(None, (run.stdin, run.stdout, run.stderr)):
                    await pipe.aclose()

    async def top(self) -> str | None:
        return await self.attempt("rev-parse", "--show-toplevel")

    async def own_file(self, name: str) -> Path | None:
        """Where git keeps a file of its own, such as `config`."""
        found = await self.attempt("rev-parse", "--path-format=absolute", "--git-path", name)
        return Path(found) if found else None

    async def branch(self) -> str | None:
        ref = await self.attempt("symbolic-ref", "-q", "HEAD")
        return ref and ref.removeprefix("refs/heads/")

    async def commit_of(self, name: str) -> str | None:
        return await self.attempt("rev-parse", "--verify", "-q", "--end-of-options", f"{name}^{{commit}}")

    async def is_ancestor(self, older: str, newer: str) -> bool:
        return await self.attempt("merge-base", "--is-ancestor", older, newer) is not None

    async def remote(self) -> str | None:
        """The URL of `origin`, or else of the first remote."""
        return next(iter(await self.remotes()), None)

    async def remotes(self) -> list[str]:
        """The URLs of the remotes, with that of `origin` first."""
        urls = dict(await self.settings(r"^remote\..*\.url$"))
        return [urls[key] for key in sorted(urls, key=lambda key: key != "remote.origin.url") if urls[key]]

    async def settings(self, pattern: str) -> GitSettings:
        """The settings in force whose keys match a regular expression, in the order that git reads them."""
        entries = (await self.attempt("config", "-z", "--get-regexp", pattern) or "").split("\0")
        parts = (entry.partition("\n") for entry in entries if entry)
        return [(key, value if has_value else "true") for key, has_value, value in parts]

    async def status(self) -> dict[str, bool]:
        """Whether each changed file is tracked."""
        flags = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none")
        return {entry[3:]: entry[:2] != "??" for entry in await self.names("status", *flags)}

    async def ignored(self) -> list[str]:
        """What git ignores here. A folder that it ignores whole is one name, which ends in a slash."""
        return await self.names("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")

    async def attributes(self, attribute: str, names: Collection[str], *flags: str) -> dict[str, str]:
        """The value of an attribute, for each of some files that has one."""
        said = await self.run("check-attr", *flags, "-z", "--stdin", attribute, stdin="\0".join(names)) if names else ""
        values = dict(zip((fields := said.split("\0"))[::3], fields[2::3], strict=False))
        return {name: value for name, value in values.items() if value not in ("unspecified", "unset", "set")}

    async def has_tracked_changes(self) -> bool:
        return bool(await self.attempt("status", "--porcelain", "--untracked-files=no"))

    async def apart(self, store: Path) -> Self:
        """The same repository, with an index of its own and a place for new objects in some folder."""
        objects = await self.own_file("objects")
        (store / "objects/info").mkdir(parents=True, exist_ok=True)
        (store / "objects/info/alternates").write_bytes(os.fsencode(f"{objects}\n"))
        return replace(self, store=store)

    @asynccontextmanager
    async def scratch(self) -> AsyncIterator[Self]:
        """The same repository, with a copy of its index. Whatever is staged or stored there is dropped afterwards."""
        with tempfile.TemporaryDirectory(prefix="hive-") as store:
            with suppress(FileNotFoundError):
                await trio.to_thread.run_sync(shutil.copy2, git_folder(self.folder) / "index", store)
            yield await self.apart(Path(store))

    async def snapshot(self, leaving_out: Collection[str] = ()) -> str:
        """Stage every file that git does not ignore, and return the tree. What is left out stays as it was staged."""
        paths = "\0".join([":/", *(f":(top,exclude,literal){name}" for name in leaving_out)])
        sparse = ["--sparse"] if (git_folder(self.folder) / SPARSE_FILE).exists() else []
        await self.run("add", "--all", *sparse, "--pathspec-from-file=-", "--pathspec-file-nul", stdin=paths)
        return await self.run("write-tree")
