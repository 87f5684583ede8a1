"""Finding the few rules that could match a part, so that a long policy costs little more than a short one."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from hive_protocol.globs import is_glob
from hive_protocol.projections.policy import PolicyRule
from hived.policy.actions import Fetch, FileUse, Part, ShellCommand, Situation, Unclear
from hived.policy.globs import PATH_CHARACTERS, as_path, program_in


class RuleIndex:
    """It knows rules by their numbers, and holds only those about an agent's own tools."""

    def __init__(self, rules: Sequence[tuple[int, PolicyRule]]) -> None:
        self._all = {number for number, _ in rules}
        self._always = {number for number, rule in rules if rule.is_about_tools or rule.risk}
        self._fetching = {number for number, rule in rules if rule.fetch}
        self._by_program: dict[str, set[int]] = defaultdict(set)
        self._by_text: dict[str, dict[str, set[int]]] = {name: defaultdict(set) for name in ("read", "write", "tree")}
        for number, rule in rules:
            for program in map(program_in, rule.run):
                self._by_program["" if is_glob(program) else program].add(number)
            for verb, glob in [*(("read", one) for one in rule.read), *(("write", one) for one in rule.write)]:
                for text in _needed(glob):
                    self._by_text[verb][text].add(number)
                if verb == "write" and not glob.startswith("**/"):
                    first = glob.removeprefix("./").partition("/")[0]
                    self._by_text["tree"]["" if is_glob(first) or first == "~" else first.lower()].add(number)

    def candidates(self, part: Part, situation: Situation) -> list[int]:
        found = set(self._always)
        if command := part if isinstance(part, ShellCommand) else part.by if isinstance(part, FileUse) else None:
            found.update(
                self._by_program.get("", ()), self._by_program.get(command.words[0].rpartition("/")[2].lower(), ())
            )
        if isinstance(part, FileUse) and self._by_text[part.verb]:
            found |= self._for_path(part, situation)
        return sorted(
            self._all if isinstance(part, Unclear) else found | self._fetching if isinstance(part, Fetch) else found
        )

    def _for_path(self, use: FileUse, situation: Situation) -> set[int]:
        given = as_path(use.path, situation.cwd)
        if len(use.path) > PATH_CHARACTERS or "\0" in given:
            return self._all
        forms = os.path.normpath(given), os.path.realpath(given)
        if use.is_tree and not all(form.startswith(f"{situation.root}/") for form in forms):
            return self._all
        text, tables = "\0".join(forms).lower(), (use.verb, "tree") if use.is_tree else (use.verb,)
        return set[int]().union(
            *[numbers for name in tables for needed, numbers in self._by_text[name].items() if needed in text]
        )


def _needed(glob: str) -> Iterator[str]:
    """Texts of which a path must hold one to match. A path from the root may lead through a link."""
    for spelling in (glob, os.path.realpath(glob.replace("\0", ""))) if glob[0] == "/" else (glob.removeprefix("~"),):
        yield max((piece for piece in re.split("[*?/]", spelling) if piece != "."), key=len, default="").lower()
