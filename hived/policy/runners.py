"""The commands that one command runs: as its arguments, or as lines of shell."""

import re
from collections.abc import Iterator, Sequence

from hived.policy.effects import found_by, run_by_find
from hived.policy.knowledge import CommandReading, is_known
from hived.policy.shell_words import Word

_SHELLING_OUT = re.compile(
    r"""\b(?:system|popen|run|call|check_call|check_output|getoutput|exec|execSync)\s*\(?\s*(["'`])(.{1,2000}?)\1"""
)
_REMOVING = re.compile(r"""\b(?:rmtree|rmSync|rm_rf)\s*\(\s*(?:os\.path\.expanduser\()?["']([^"'\s]{1,500})["']""")


def inner_commands(
    words: Sequence[Word], reading: CommandReading, given: Sequence[Word], own_runners: Sequence[str]
) -> list[Sequence[Word]]:
    """`given` holds the words that come on its input. `own_runners` are the team's."""
    usage, texts = reading.usage, [word.text for word in words]
    if usage.operands == "finds":
        return [_filled(words[place], "{}", list(map(Word, found_by(texts)))) for place in run_by_find(texts)]
    if reading.has(usage.dry) and "--help" not in reading.flags and usage.operands == "runs" and not reading.subcommand:
        return []
    rest = _following(texts, reading, own_runners)
    if rest is None:
        return []
    inner = list(words[rest:])
    while inner and (re.match(r"\w+=", inner[0].text) or inner[0].text == "--"):
        del inner[0]
    if usage.takes_input and inner:
        inner = [word for word in inner if word.text != ":::"]
        mark = next(iter(reading.given("-I", "-J")), "{}")
        return [_filled(inner, mark, given) if any(mark in word.text for word in inner) else [*inner, *given]]
    return [inner]


def inner_scripts(words: Sequence[Word], reading: CommandReading) -> list[Word]:
    usage = reading.usage
    scripts = [Word(value.text, words[value.at].is_literal) for value in reading.values if value.role == "script"]
    operands = [words[at] for at in reading.operands[usage.skip :]]
    if usage.operands == "first script" or (usage.operands == "shell" and reading.has("-c --command")):
        scripts += operands[:1]
    elif usage.operands == "script" and operands and not reading.has(usage.dry):
        scripts.append(Word(" ".join(word.text for word in operands), all(word.is_literal for word in operands)))
    return scripts


def lines_in_code(reading: CommandReading) -> Iterator[str]:
    """The lines of shell that a one-line program in another language plainly runs, or that do what it does."""
    for code in (value.text for value in reading.values if value.role == "code"):
        yield from (found[2] for found in _SHELLING_OUT.finditer(code))
        yield from (f"rm -r {path}" for path in _REMOVING.findall(code))


def _following(texts: Sequence[str], reading: CommandReading, own_runners: Sequence[str]) -> int | None:
    """Where the command starts that this one runs."""
    usage, operands = reading.usage, reading.operands
    for runner in map(str.split, own_runners):
        if [texts[0].rpartition("/")[2], *texts[1 : len(runner)]] == [runner[0].rpartition("/")[2], *runner[1:]]:
            places = range(len(runner), len(texts))
            marked = (at for at in places if texts[at - 1] == "--" or is_known(texts[at]))
            return next(marked, next((at for at in places if not texts[at].startswith("-")), None))
    after_dashes = reading.dashes_at + 1 if 0 < reading.dashes_at < len(texts) - 1 else None
    if usage.operands != "runs":
        first = after_dashes or (operands[0] if usage.runs_known and operands else None)
        return first if first and (usage.runs_known or not reading.is_known) and is_known(texts[first]) else None
    if usage.after or (after_dashes and not usage.skip):
        return after_dashes
    starts = operands[usage.skip :]
    # An option that hive does not know may have taken the first of these as its value.
    doubtful = [at for at in starts[:3] if texts[at - 1].startswith("-") and not is_known(texts[at])]
    known = next((at for at in starts[: len(doubtful) + 1] if is_known(texts[at])), None)
    return known or next(iter(starts), None)


def _filled(words: Sequence[Word], mark: str, given: Sequence[Word]) -> list[Word]:
    return [
        one
        for word in words
        for one in (
            [Word(word.text.replace(mark, g.text), word.is_literal and g.is_literal) for g in given]
            if mark in word.text
            else [word]
        )
    ]
