"""What well-known programs do with their arguments: which they run, write, read or fetch, and which are only text."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from hived.policy.actions import Fetch, FileUse


class _Wrapper(NamedTuple):
    valued: str = ""
    """These are the wrapper's options that take the next word."""
    operands: int = 0
    """How many words come between those and the command."""


_WRAPPERS = {
    **dict.fromkeys(
        ("nohup", "command", "builtin", "setsid", "busybox", "chronic", "unbuffer", "noglob", "coproc"), _Wrapper()
    ),
    **dict.fromkeys(("poetry run", "pipenv run", "pdm run", "bundle exec", "yarn exec", "bunx"), _Wrapper()),
    **dict.fromkeys(("npx", "npm exec", "pnpm exec", "pnpm dlx"), _Wrapper("-p --package -w --workspace")),
    **dict.fromkeys(
        ("uv run", "uvx"),
        _Wrapper("-p --python --with --from --extra --group --project --package --directory --env-file"),
    ),
    "env": _Wrapper("-u -C -P --unset --chdir"),
    "sudo": _Wrapper("-u -g -h -p -C -D -R -T -U -r -t --user --group --host --prompt --chdir"),
    "doas": _Wrapper("-u -C"),
    "xargs": _Wrapper("-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars"),
    "parallel": _Wrapper("-j -n -I --jobs"),
    "timeout": _Wrapper("-s -k --signal --kill-after", 1),
    "flock": _Wrapper("-w -E --timeout", 1),
    "direnv exec": _Wrapper("", 1),
    "exec": _Wrapper("-a"),
    "time": _Wrapper("-f -o --format --output"),
    "nice": _Wrapper("-n --adjustment"),
    "ionice": _Wrapper("-c -n"),
    "stdbuf": _Wrapper("-i -o -e"),
    "caffeinate": _Wrapper("-t -w"),
    "watch": _Wrapper("-n --interval"),
}
SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "ash", "fish")
_ONLY_TEXT = (
    "echo",
    "printf",
    "true",
    "false",
    ":",
    "export",
    "alias",
    "trap",
    "eval",
    "basename",
    "dirname",
    "which",
    "type",
    "cd",
    "pushd",
)
_TEXT_OPTIONS = {
    "git": "-m -am -sm -qm --message --grep -S -G --author --format --pretty",
    "gh": "-t -b -m --title --body --message --notes --search --jq",
    "find": "-name -iname -path -ipath -regex -printf",
    **dict.fromkeys(
        ("grep", "egrep", "fgrep", "rg", "ag"), "-e -g -t -A -B -C -m --regexp --glob --include --exclude --exclude-dir"
    ),
    **dict.fromkeys(("sed", "perl", "node", "ruby"), "-e --expression -pe -ne"),
    **dict.fromkeys(("python", "python3"), "-c -m"),
    **dict.fromkeys(("tar", "rsync"), "--exclude"),
    "awk": "-F -v",
}
_SCRIPT_FIRST = ("grep", "egrep", "fgrep", "rg", "ag", "sed", "awk", "jq", "yq")
_WRITES_ALL = ("tee", "touch", "truncate", "mkdir", "shred", "sponge")
_REMOVES = ("rm", "rmdir", "unlink", "git rm")
_COPIES = ("cp", "mv", "ln", "install", "rsync", "git mv")
_OUTPUT_OPTIONS = {"curl": "-o --output", "wget": "-O --output-document", "sort": "-o --output"}
_FETCHES = ("curl", "wget", "http", "https", "xh")
_VALUED_IN_FETCHES = (
    "-o -O -H -X -d -u -A -e -F -T -w -m -b -c -P --output --output-document --header --request --data "
    "--data-raw --data-binary --json --user --form --max-time --retry --write-out --user-agent"
)
_PATCHED = re.compile(r"^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.+?)\s*$", re.MULTILINE)


def program_of(words: Sequence[str]) -> str:
    return words[0].rpartition("/")[2]


def subcommand(words: Sequence[str], valued: Sequence[str]) -> tuple[str, ...]:
    """The words from a program's subcommand on. `valued` are its options before that which take a word."""
    at = 1
    while at < len(words) and words[at].startswith("-"):
        at += 1 + (words[at] in valued)
    return tuple(words[at:])


def wrapped(words: Sequence[str]) -> list[slice]:
    """Where the commands are that this one runs."""
    name = program_of(words)
    if name == "find":
        starts = [at + 1 for at, word in enumerate(words) if word in ("-exec", "-execdir", "-ok", "-okdir")]
        return [
            slice(at, next((end for end in range(at, len(words)) if words[end] in (";", "+")), None)) for at in starts
        ]
    at = 2 if words[1:] and f"{name} {words[1]}" in _WRAPPERS else 1
    wrapper = _WRAPPERS.get(" ".join([name, *words[1:at]]))
    if wrapper is None or (name == "command" and words[1:2] in (["-v"], ["-V"])):
        return []
    valued = wrapper.valued.split()
    while at < len(words) and (words[at].startswith("-") or re.match(r"\w+=", words[at])):
        is_bundle = not words[at].startswith("--") and words[at][1:].isalpha() and name not in ("xargs", "stdbuf")
        at += 2 if words[at] in valued or (is_bundle and f"-{words[at][-1]}" in valued) else 1
    at += wrapper.operands
    return [slice(at + (words[at : at + 1] == ["--"]), None)]


def script_in(words: Sequence[str]) -> slice | None:
    """Where the words are that this command runs as a line of shell."""
    name = program_of(words)
    if name in ("eval", "watch"):
        return wrapped(words)[0] if name == "watch" else slice(1, None)
    if name == "trap" and len(words) > 2:
        return slice(1, 2)
    option = (
        "-S|--split-string"
        if name == "env"
        else "-[A-Za-z]*c[A-Za-z]*|--command"
        if name in (*SHELLS, "su", "flock", "script")
        else None
    )
    for at, word in enumerate(words[1:-1], 2) if option else ():
        if re.fullmatch(option or "", word):
            at = next((later for later in range(at, len(words)) if not words[later].startswith("-")), at)
            return slice(at, None if name == "env" else at + 1)
    return None


def operative(words: Sequence[str]) -> list[int]:
    """The places of the arguments that are more than text."""
    name = program_of(words)
    options, places, is_text = _TEXT_OPTIONS.get(name, "").split(), [], False
    lacks_script = name in _SCRIPT_FIRST and not any(
        re.match("-[ef]$|--(regexp|expression|file)", word) for word in words
    )
    for at, word in enumerate(words[1:], 1):
        if is_text or (lacks_script and word and not word.startswith("-")):
            lacks_script, is_text = lacks_script and is_text, False
        elif "=" not in word or word.partition("=")[0] not in options:
            places.append(at)
            # What looks like a flag still counts as one: the same option may take no text in another subcommand.
            is_text = word in options and not re.fullmatch(r"--?[\w-]+", "".join(words[at + 1 : at + 2]))
    return places


def file_uses(words: Sequence[str], is_folder: Callable[[str], bool]) -> Iterator[FileUse]:
    """A read is only a guess: the word may name no file."""
    name, arguments = program_of(words), [words[at] for at in operative(words)]
    if name in _ONLY_TEXT:
        return
    if name == "git" and arguments[:1] in (["rm"], ["mv"]) and "--cached" not in arguments:
        name = f"git {arguments.pop(0)}"
    end = arguments.index("--") if "--" in arguments else len(arguments)
    operands = [word for word in arguments[:end] if word and not word.startswith("-")] + arguments[end + 1 :]
    flags = [word for word in arguments[:end] if word.startswith("-")]
    written = list(_values_of(arguments, _OUTPUT_OPTIONS.get(name, "")))
    if name in _REMOVES or (name == "find" and "-delete" in flags):
        yield from (FileUse("write", path, is_tree=name != "find") for path in operands)
        return
    if name in _COPIES and operands:
        target = next(_values_of(arguments, "-t --target-directory"), operands[-1])
        operands = [path for path in operands if path != target]
        is_into = target.endswith("/") or is_folder(target) or len(operands) > 1
        written = [f"{target}/{path.rstrip('/').rpartition('/')[2]}" for path in operands] if is_into else [target]
        yield from (FileUse("write", path, is_tree=True) for path in operands if name.endswith("mv"))
    elif name in _WRITES_ALL or (
        name in ("sed", "perl") and any(re.match("-[a-zE]*i|--in-place", flag) for flag in flags)
    ):
        written, operands = operands, []
    elif name in ("chmod", "chown"):
        written, operands = operands[1:], []
    elif name == "dd":
        written = [word[3:] for word in operands if word.startswith("of=")]
    yield from (FileUse("write", path) for path in written)
    for word in (*operands, *(flag for flag in flags if "=" in flag)):
        if word not in written and "://" not in word and not word.startswith("of="):
            yield from (
                FileUse("read", path)
                for path in {
                    word.rpartition("=")[2].removeprefix("@"),
                    *([word] if word in operands and "=" not in word else []),
                }
                if path
            )


def fetches(words: Sequence[str]) -> list[Fetch]:
    if (name := program_of(words)) not in _FETCHES:
        return []
    valued = set(_VALUED_IN_FETCHES.split()) - ({"-O"} if name == "curl" else set())
    given = (
        word.removeprefix("--url=")
        for before, word in itertools.pairwise(words)
        if before not in valued and not (re.fullmatch("-[A-Za-z]+", before) and f"-{before[-1]}" in valued)
    )
    return [Fetch(word) for word in given if re.match(r"\w+://|\$|(localhost|[\w-]+(\.[\w-]+)+)(:\d+)?(/|$)", word)]


def patched(text: str) -> list[FileUse]:
    """The files of a patch in the format of `apply_patch`."""
    return [FileUse("write", path) for path in _PATCHED.findall(text)]


def _values_of(arguments: Sequence[str], options: str) -> Iterator[str]:
    for option in options.split():
        for word, after in itertools.pairwise([*arguments, ""]):
            is_bundle = len(option) == 2 and re.fullmatch(f"-[A-Za-z]*{option[1]}", word)
            if (word == option or is_bundle) and after not in ("", "-"):
                yield after
            elif word.startswith(f"{option}="):
                yield word.partition("=")[2]
