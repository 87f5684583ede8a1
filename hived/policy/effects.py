"""The files and addresses that one command uses, going by what hive knows of its program."""

import re
from collections.abc import Callable, Iterator, Sequence

from hived.policy.actions import Fetch, FileUse, Search
from hived.policy.knowledge import CommandReading, read_words

Effect = FileUse | Fetch | Search
_ADDRESS = re.compile(r"\w+://|\$|(localhost|[\w-]+(\.[\w-]+)+)(:\d+)?(/|$)")
ON_A_HOST = re.compile(r"[^/ ]+:")
_PROSE = {
    *("-m", "--message", "--grep", "-S", "-G", "--author", "--format", "--pretty", "-t", "-b", "--title", "--body"),
    *("--notes", "--search", "--jq", "-name", "-iname", "-path", "-ipath", "-regex", "-printf", "-g", "--include"),
    *("--exclude", "--exclude-dir"),
}
"""A pattern may name the value of any other option, such as a host."""
_WITH_PROSE = ("git", "gh", "find", "grep", "egrep", "fgrep", "rg", "ag", "tar", "rsync")
_WORKING_COPY = re.compile(r"^(/private|/var)?/tmp/|^\$|[._-](bak|backup|orig|old|new|tmp|temp)\b|(^|/)te?mp\b|~$")
"""Putting such a file in another's place is a way to edit that, or to undo an experiment."""
_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")


def operative(words: Sequence[str], reading: CommandReading) -> tuple[str, ...]:
    """A command's arguments, without those that are only text."""
    texts = {
        value.at
        for value in reading.values
        if value.role in ("pattern", "code")
        or (value.role == "text" and value.option in _PROSE and reading.program in _WITH_PROSE)
    }
    texts = {at for at in texts if not re.fullmatch(r"--?[\w-]+", words[at])}
    if reading.usage.operands in ("searches", "reads"):
        texts |= set(reading.operands[: _skipped(reading)])
    return tuple(word for at, word in enumerate(words) if at and at not in texts)


def effects(words: Sequence[str], reading: CommandReading, is_folder: Callable[[str], bool]) -> Iterator[Effect]:
    """A read is only a guess: the word may name no file."""
    usage = reading.usage
    operands = [words[at] for at in reading.operands[_skipped(reading) :] if words[at]]
    is_shown = not (usage.is_quiet or reading.has(usage.quiet)) and (
        not usage.shown_with or reading.has(usage.shown_with)
    )
    is_tree, is_dry = usage.is_tree or reading.has(usage.tree), reading.has(usage.dry)
    for value in reading.values if usage.operands != "text" else ():
        if value.role == "writes":
            yield FileUse("write", value.text)
        elif value.option == "--url":
            yield Fetch(value.text)
        elif value.role in ("reads", "loads"):
            yield from _read(value.text, is_shown=is_shown and value.role == "reads")
    match usage.operands:
        case "reads" if reading.has(usage.in_place) and reading.program in ("sed", "gsed", "perl", "ruby"):
            yield from (FileUse("write", path) for path in operands)
        case "reads" | "shell":
            for word in operands:
                path = word.partition(":")[2] if reading.program == "git" and ":" in word else word
                yield from _read(path, is_tree=is_tree, is_shown=is_shown)
        case "writes" if not is_dry:
            yield from (FileUse("write", path, is_tree=reading.name == "git rm") for path in operands)
        case "deletes" if not is_dry:
            yield from (FileUse("write", path, is_tree=is_tree, is_deleted=True) for path in operands)
        case "copies" | "moves" if operands and not is_dry:
            yield from _copies(reading, operands, is_folder)
        case "fetches":
            for word in operands:
                yield from [Fetch(word)] if _ADDRESS.match(word) else _read(word)
        case "searches":
            yield from _searches(words, reading, operands, is_shown=is_shown, is_folder=is_folder)
        case "finds" if "-delete" in words:
            yield from (FileUse("write", path, is_tree=True, is_deleted=True) for path in found_by(words))


def writes_over(words: Sequence[str], path: str) -> bool:
    """Whether `WORDS > PATH` is no way to edit the file: it prints nothing, an old version, or the emptied file."""
    is_silent = " ".join(words).strip() in ("", ":", "true", "echo", "echo -n", "printf", "cat /dev/null")
    is_old = list(words[:2]) in (["git", "show"], ["git", "cat-file"]) and words[-1].endswith(f":{path}")
    return is_silent or is_old or (path in words[1:] and read_words(tuple(words)).usage.operands != "text")


def found_by(words: Sequence[str]) -> list[str]:
    """What `find` would find, as globs. They take in too much where it has a test that hive does not follow."""
    start = 1 + sum(word in ("-H", "-L", "-P", "-E", "-x") for word in words[1:3])
    end = next((at for at in range(start, len(words)) if words[at].startswith(("-", "(", "!"))), len(words))
    tests = words[end : next((at for at, word in enumerate(words) if word in _FIND_RUNS), len(words))]
    names = [
        tests[at + 1].rpartition("/")[2]
        for at, word in enumerate(tests[:-1])
        if word in ("-name", "-iname", "-path", "-ipath")
        and tests[at - 1 : at] not in (["!"], ["-not"], ("!",), ("-not",))
        if "-prune" not in tests[at + 2 : at + 3] or "-o" not in tests[at + 3 : at + 4]
    ]
    if "-empty" in tests:
        return []
    return [f"{root}/**/{name}" for root in words[start:end] or ["."] for name in names or ["*"]]


def run_by_find(words: Sequence[str]) -> list[slice]:
    starts = [at + 1 for at, word in enumerate(words) if word in _FIND_RUNS]
    return [slice(at, next((end for end in range(at, len(words)) if words[end] in (";", "+")), None)) for at in starts]


def _skipped(reading: CommandReading) -> int:
    """A pattern or a script is the first operand, unless an option has given it."""
    usage = reading.usage
    if any(value.role == "pattern" or value.option in ("-f", "--file", "--from-file") for value in reading.values):
        return 0 if usage.operands in ("searches", "reads") else usage.skip
    return int("--files" not in reading.flags) if usage.operands == "searches" else usage.skip


def _read(word: str, *, is_tree: bool = False, is_shown: bool = True) -> Iterator[FileUse]:
    if "://" not in word and (path := word.rpartition("=")[2].removeprefix("@").removeprefix("<")):
        yield FileUse("read", path, is_tree=is_tree, is_shown=is_shown)


def _copies(reading: CommandReading, operands: list[str], is_folder: Callable[[str], bool]) -> Iterator[FileUse]:
    usage, named = reading.usage, reading.given("-t")
    target, sources = (named[0], operands) if named else (operands[-1], operands[:-1])
    is_sent = bool(ON_A_HOST.match(target))
    for path in sources:
        yield FileUse("read", path, is_tree=is_sent, is_shown=usage.operands == "copies" or is_sent)
        if usage.operands == "moves":
            yield FileUse("write", path, is_tree=True)
    is_into = target.endswith("/") or is_folder(target) or len(sources) > 1
    inside = [f"{target}/{path.rstrip('/').rpartition('/')[2]}" for path in sources]
    for source, path in zip(sources, inside if is_into else [target], strict=False) if not is_sent else ():
        yield FileUse("write", path, is_replaced=not reading.has(usage.spares) and not _WORKING_COPY.search(source))
    if reading.has(usage.mirrors):
        mirrored = (target if path.endswith(("/", "/.")) else one for path, one in zip(sources, inside, strict=True))
        yield from (FileUse("write", path, is_tree=True, is_deleted=True) for path in mirrored)


def _searches(
    words: Sequence[str], reading: CommandReading, paths: list[str], *, is_shown: bool, is_folder: Callable[[str], bool]
) -> Iterator[Effect]:
    kind, flags = reading.usage.search, reading.flags
    patterns = [value.text for value in reading.values if value.role == "pattern"]
    pattern = "\n".join(patterns or [words[at] for at in reading.operands[: _skipped(reading)]])
    syntax = "-F" if "-F" in flags or reading.program == "fgrep" else "-P" if "-P" in flags else "-E"
    syntax = "-G" if syntax == "-E" and kind != "rg" and "-E" not in flags and reading.program != "egrep" else syntax
    excluded = (f"!{glob}" for glob in reading.given("--exclude", "--exclude-dir"))
    globs = (*reading.given("-g", "--include"), *excluded, *(f"*.{name}" for name in reading.given("-t")))
    search = Search(
        pattern,
        ".",
        globs,
        " ".join([syntax, *sorted(flags & {"-i", "-v", "-w", "-x"})]),
        skips_ignored=kind != "grep" and flags.isdisjoint({"-u", "--no-ignore", "--no-ignore-vcs", "--no-index"}),
        skips_hidden=kind == "rg" and "--hidden" not in flags and not any(word.startswith("-uu") for word in words),
        exclusion={"grep": "--exclude='{}'", "rg": "-g '!{}'"}.get(kind, "-- ':!{}'"),
    )
    goes_down = kind != "grep" or reading.has("-r")
    search = search._replace(globs=(*globs, *(f"!{path[2:]}" for path in paths if path.startswith((":!", ":^")))))
    for path in [path for path in paths if not path.startswith(":")] or (["."] if goes_down else []):
        root, is_found, name = path.partition("/**/")
        if is_shown and (is_found or (goes_down and is_folder(path))):
            yield (
                search._replace(path=root, globs=(name,), skips_ignored=False, skips_hidden=False)
                if is_found
                else search._replace(path=path)
            )
        if not is_found:
            yield from _read(path, is_shown=is_shown)
