"""What a git command would discard that git could not bring back. `programs/git.toml` says which check is whose."""

import fnmatch
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from hived.base.git.names import top_folder
from hived.base.wording import counted, listed
from hived.policy.actions import ShellCommand
from hived.policy.globs import with_home
from hived.policy.risks.deleting import is_work
from hived.policy.risks.looking import CannotTellError, FileChange, GitLook

_MAIN_BRANCHES = ("main", "master", "trunk", "develop", "HEAD")
_STASH_FIRST = "`git stash` first keeps them"


class GitLosses:
    """Each check returns what would be lost and the safe way, or nothing."""

    def __init__(self, command: ShellCommand, cwd: Path, look: GitLook) -> None:
        self._command = command
        self._reading = command.reading
        self._operands = [command.words[at] for at in command.reading.operands]
        self._folder = cwd / with_home(command.folder)
        self._look = look

    def lost(self) -> str:
        checks: dict[str, Callable[[], str]] = {
            "changes": self._changes,
            "named changes": lambda: self._changes(self._operands),
            "checked out": self._checked_out,
            "restored": self._restored,
            "untracked": self._untracked,
            "stashes": self._stashes,
            "branches": self._branches,
            "worktree": self._worktree,
        }
        return checks.get(self._reading.usage.loses, str)()

    def rewritten(self) -> str:
        if self._reading.has("-f --mirror") or any(word.startswith("+") for word in self._operands):
            return "it could overwrite teammates' commits; --force-with-lease refuses to do that"
        deleted = [word.removeprefix(":") for word in self._operands[1:] if word[:1] == ":" or self._reading.has("-d")]
        main = [name for name in deleted if name.removeprefix("refs/heads/") in _MAIN_BRANCHES]
        return f"it deletes the remote's branch {main[0]}" if main else ""

    def _is_repository(self) -> bool:
        if self._command.place == "host":
            raise CannotTellError("hive cannot see what it would discard on another host")
        if "$" in self._command.folder or "`" in self._command.folder:
            raise CannotTellError("hive cannot tell in which folder it would discard changes")
        self._look.require_sight()
        return os.path.isdir(self._folder) and (top_folder(self._folder.resolve()) / ".git").exists()  # noqa: PTH112

    def _changes(self, paths: Iterable[str] = (), *, keeps_staged: bool = False) -> str:
        if not self._is_repository() or self._command.follows_saving:
            return ""
        is_named = self._command.is_certain and not self._reading.has("--pathspec-from-file")
        changes = self._look.changes(self._folder, list(paths) if is_named else [])
        lost = [one.path for one in changes if _has_content(one, keeps_staged=keeps_staged)]
        return f"it discards the uncommitted changes in {listed(lost)}; {_STASH_FIRST}" if lost else ""

    def _checked_out(self) -> str:
        reading, operands = self._reading, self._operands
        if reading.has("-B") and (lost := self._unmerged(reading.given("-B"), operands[:1] or ["HEAD"])):
            return lost
        is_switch = reading.subcommand == "switch" or reading.has("-b -B --orphan --detach")
        if is_switch or not (operands or reading.has("--pathspec-from-file")):
            return self._changes() if reading.has("-f") else ""
        if reading.has("-p") or not self._is_repository():
            return ""
        if reading.dashes_at:
            source = [word for word, at in zip(operands, reading.operands, strict=True) if at < reading.dashes_at]
        else:
            is_file = operands and (os.path.lexists(self._folder / operands[0]) or {"*", ":"} & set(operands[0]))
            source = operands[:1] if not is_file or self._commit(operands[0]) else []
        if paths := operands[len(source) :] or (["."] if reading.has("--pathspec-from-file") else []):
            return self._changes(paths, keeps_staged=not source)
        return self._changes() if reading.has("-f") else ""

    def _restored(self) -> str:
        if self._reading.has("-p") or (self._reading.has("-S") and not self._reading.has("-W")):
            return ""
        return self._changes(self._operands, keeps_staged=not self._reading.has("-S"))

    def _untracked(self) -> str:
        if not self._is_repository():
            return ""
        reading, top = self._reading, top_folder(self._folder.resolve())
        states = ["!!"] if reading.has("-X") else ["??", "!!"] if reading.has("-x") else ["??"]
        paths = self._operands if self._command.is_certain else []
        lost = [
            one.path
            for one in self._look.changes(self._folder, paths or ["."], untracked=True)
            if one.state in states and is_work(top, one) and (reading.has("-d") or paths or one.path[-1] != "/")
            if not any(fnmatch.fnmatch(Path(one.path).name, glob.strip("/")) for glob in reading.given("-e"))
        ]
        saving = "git stash --all" if "!!" in states else "git stash -u"
        return f"it deletes {listed(lost)}, which git does not have; `{saving}` first keeps them" if lost else ""

    def _stashes(self) -> str:
        if not self._is_repository():
            return ""
        count = int(self._look.ask(self._folder, "rev-list", "--walk-reflogs", "--count", "refs/stash", "--") or 0)
        count = min(count + self._command.follows_saving, 1 if "drop" in self._reading.subcommand else count + 1)
        return (
            f"it drops {counted(count, 'stashed change')}; `git stash pop` drops one only once it is applied"
            if count
            else ""
        )

    def _branches(self) -> str:
        reading, names = self._reading, self._operands
        if reading.has("-r"):
            return ""
        if not self._command.is_certain:
            raise CannotTellError("hive cannot tell which branches it would delete")
        if reading.has("-D -d"):
            return self._unmerged(names, [])
        if reading.has("-M -C -m -c"):
            return self._unmerged(names[-1:], names[:-1] or ["HEAD"])
        return self._unmerged(names[:1], names[1:2] or ["HEAD"])

    def _unmerged(self, names: list[str], kept: list[str]) -> str:
        refs = [f"refs/heads/{name.removeprefix('refs/heads/')}" for name in names]
        others = [*(f"--exclude={ref}" for ref in refs), "--glob=refs/*", *(word for word in kept if word[:1] != "-")]
        for name, ref in zip(names, refs, strict=True) if self._is_repository() else ():
            count = int(self._look.ask(self._folder, "rev-list", "--count", ref, "--not", *others, "--") or 0)
            if count and not self._is_squashed(ref):
                return f"{name} has {counted(count, 'commit')} that no other branch has; push it or merge it first"
        return ""

    def _is_squashed(self, ref: str) -> bool:
        """Whether each file that a branch changed has been just so in a later commit of the present one."""
        base = (self._look.ask(self._folder, "merge-base", "HEAD", ref) or "").strip()
        own = self._look.ask(self._folder, "diff-tree", "-r", "--no-abbrev", base, ref) if base else None
        if not own or self._commit("HEAD") == self._commit(ref):
            return False
        later = self._look.ask(self._folder, "rev-list", "--objects", "--max-count=200", f"{base}..HEAD") or ""
        return all(not (blob := line.split()[3]).strip("0") or blob in later for line in own.splitlines())

    def _commit(self, name: str) -> str | None:
        return self._look.ask(self._folder, "rev-parse", "--verify", "-q", "--end-of-options", f"{name}^{{commit}}")

    def _worktree(self) -> str:
        if not self._command.is_certain:
            raise CannotTellError("hive cannot tell which worktree it would delete")
        for path in (self._folder / with_home(word) for word in self._operands) if self._is_repository() else ():
            changes = self._look.changes(path, untracked=True) if os.path.lexists(path / ".git") else []
            if lost := [one.path for one in changes if is_work(path, one)]:
                return f"it deletes the uncommitted {listed(lost)} in {path.name}; commit them first"
        return ""


def _has_content(change: FileChange, *, keeps_staged: bool) -> bool:
    """Undoing a deletion loses nothing, and neither does taking one side of a conflict."""
    is_conflict = "U" in change.state or change.state in ("AA", "DD")
    return not is_conflict and bool(set(change.state[keeps_staged:]) - {" ", "D"})
