"""The risks of one part of a call. Each is looked for only when a rule asks."""

import fnmatch
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from hive_protocol.projections.policy import Risk
from hived.policy.actions import FileUse, Part, ShellCommand, Situation, ToolUse
from hived.policy.globs import PATH_CHARACTERS, as_path
from hived.policy.inputs import is_path, texts_in
from hived.policy.risks import credentials
from hived.policy.risks.deleting import Deletion
from hived.policy.risks.git_losses import GitLosses
from hived.policy.risks.looking import CannotTellError, GitLook
from hived.policy.risks.searching import files_below

_HARMS: dict[Risk, str] = {
    "drops-data": "it drops or empties stored data",
    "destroys-infrastructure": "it deletes something that others may depend on",
    "publishes": "a release cannot be taken back",
}
_SQL_TEXT = re.compile(r"'[^']*'|/\*.*?\*/|--\s[^\n]*")
_DROPPING = re.compile(
    r"\bdrop\s+(database|schema|table|keyspace|owned|column)\b|(^|[;\n\"=]|-[ceqQ]\s?)\s*truncate\s+(?!\()"
    r"|\bdelete\s+from\s+[^\s;]+(\s+where\s+(true|1|1\s*=\s*1))?\s*(;|$)",
    re.IGNORECASE,
)
_QUERY_KEYS = ("sql", "query", "statement")
_NOT_SHOWN = "use its example file, or ask the user for what you need"


class RiskFound(NamedTuple):
    risk: Risk
    harm: str
    """This says what would be lost, and the safe way if there is one."""
    is_certain: bool = True


class RiskFinder:
    """Finding blocks while it looks at the checkout."""

    def __init__(
        self, look: GitLook | None = None, own_files: Collection[str] = (), known: Mapping[str, bool] | None = None
    ) -> None:
        """`own_files` were made by the same agent. `known` is what was found when the call was really made."""
        self.look = look or GitLook()
        self.found: dict[str, bool] = {}
        self._own_files = own_files
        self._known = known or {}

    def find(self, risk: Risk, part: Part, situation: Situation) -> RiskFound | None:
        try:
            finding = RiskFound(risk, harm) if (harm := self._harm(risk, part, situation)) else None
        except (CannotTellError, OSError, ValueError) as error:
            cause = str(error) if isinstance(error, CannotTellError) else "hive cannot look at that path"
            finding = RiskFound(risk, cause, risk in self._known) if self._known.get(risk, True) else None
        self.found[risk] = self.found.get(risk, False) or finding is not None
        return finding

    def _harm(self, risk: Risk, part: Part, situation: Situation) -> str:
        match part:
            case ShellCommand():
                return self._of_command(risk, part, situation)
            case FileUse(is_deleted=True) if risk in ("loses-work", "deletes-outside"):
                deletion = Deletion(part, situation, self.look, self._own_files)
                return deletion.lost() if risk == "loses-work" else deletion.outside()
            # Most copies make a new file, so one is not suspected where the checkout cannot be seen.
            case FileUse(is_replaced=True) if risk == "loses-work" and (risk in self._known or not self.look.is_blind):
                return Deletion(part, situation, self.look, self._own_files).lost()
            case FileUse(verb="read", is_shown=True) if risk == "reads-credentials":
                return self._of_read(part, situation)
            case ToolUse() if risk in ("reads-credentials", "drops-data"):
                for key, text in texts_in(part.arguments or {}):
                    if risk == "drops-data" and key in _QUERY_KEYS and _drops(text):
                        return _HARMS[risk]
                    if (
                        risk != "drops-data"
                        and is_path(key, text)
                        and (harm := self._of_read(FileUse("read", text), situation))
                    ):
                        return harm
        return ""

    def _of_command(self, risk: Risk, command: ShellCommand, situation: Situation) -> str:
        reading, usage = command.reading, command.reading.usage
        of_git = "rewrites-history" if usage.loses == "pushed" else "loses-work" if usage.loses else None
        if risk not in (usage.risk, of_git, "drops-data" if usage.query else None):
            return ""
        if reading.has(f"{usage.dry} {usage.unless}") or (usage.needs and not reading.has(usage.needs)):
            return ""
        if (command.is_captured and usage.is_captured_safely) or (
            command.place == "container" and risk in ("needs-root", "loses-work")
        ):
            return ""
        if risk == of_git:
            losses = GitLosses(command, situation.cwd, self.look)
            return losses.lost() if risk == "loses-work" else losses.rewritten()
        said = " ".join([*command.words, command.input]).strip()
        if (
            (usage.unless_saying and re.search(usage.unless_saying, said))
            or "help" in command.words[1:2]
            or command.words[-1] == "help"
        ):
            return ""
        if usage.query:
            return _HARMS["drops-data"] if any(map(_drops, (*command.words[1:], command.input))) else ""
        return (usage.harm or _HARMS[risk]) if re.search(usage.saying, said, re.IGNORECASE) else ""

    def _of_read(self, use: FileUse, situation: Situation) -> str:
        if len(use.path) > PATH_CHARACTERS or "\0" in use.path:
            return ""
        text, is_found, name = use.path.partition("/**/")
        given = as_path(text, situation.cwd)
        paths = [os.path.normpath(f"{given}/{name}"), *([] if self.look.is_blind else [os.path.realpath(given)])]
        if (is_found or use.is_tree) and not self.look.is_blind and Path(paths[-1]).is_dir():
            spared = use.by.reading.given("--exclude", "-x") if use.by else []
            below = files_below(paths[-1], credentials.credential_files().possible)
            below = [path for path in below if fnmatch.fnmatch(Path(path).name, name or "*")]
            paths += [
                path for path in below if not any(fnmatch.fnmatch(path, f"*{glob.lstrip('./')}*") for glob in spared)
            ]
        if secret := next(filter(self._is_credential, paths), None):
            return f"{Path(secret).name} usually holds a secret; {use.advice or _NOT_SHOWN}"
        return ""

    def _is_credential(self, path: str) -> bool:
        if credentials.is_certain(path):
            return not Path(path).is_dir() or not credentials.credential_files().certain.match(Path(path).name)
        if self.look.is_blind or not credentials.holds_secret(path):
            return False
        return not self.look.ask(Path(path).parent, "ls-files", "--", path)


def _drops(query: str) -> bool:
    return bool(_DROPPING.search(_SQL_TEXT.sub("''", query[: 1 << 16])))
