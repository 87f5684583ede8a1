"""Taking a line of shell apart into the commands that it runs, and the files and hosts that those name."""

import functools
import glob
import itertools
import os
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from hived.policy import utilities
from hived.policy.actions import PIPED_NAMES, Fetch, FileUse, Part, Search, ShellCommand, Unclear
from hived.policy.effects import effects, found_by, operative, writes_over
from hived.policy.globs import with_home
from hived.policy.knowledge import CommandReading, read_words
from hived.policy.runners import inner_commands, inner_scripts, lines_in_code
from hived.policy.shell_words import EXPANSIONS, Word, expand, text_of, with_here_strings

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

LINE_CHARACTERS = 1 << 20
PARTS = 2000
WORDS = 50_000
NESTING = 8
"""This is how deep `sh -c` may be nested within `sh -c`."""
_FOLDERS = 8
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_OWN_FOLDER = ("subshell", "pipeline", "command_substitution", "process_substitution", "function_definition")
_PATCHING = ("apply_patch", "applypatch")
_SHELL_SETUP = re.compile(
    r"\$\((ssh-agent( -s)?|[\w./~-]+ (init|activate|env|hook|shellenv|export|shell)\b[\w ./=-]*)\)"
)
_ALARMING = re.compile(r"-[rRf]{2}\w*|-f|--(force|hard)|destroy|delete|drop|publish|prune|clean|reset|restore|rm")
_PRINTS_VARIABLES = re.compile(
    r"""\b(?:printenv|(?:env|set|export -p|declare -[px])\s*(?:$|[|;&>'"])|(?:echo|printf)\b[^;&|\n]{0,200}\$)"""
)
_NO_FILE = re.compile(r"/dev/(null|std(in|out|err)|tty|fd/\d+)|-")


class _TooMuchError(Exception):
    pass


def parts_of(line: str, cwd: Path, folder: str = "", runners: Sequence[str] = ()) -> list[Part]:
    """`runners` are the first words of the team's own commands that run another."""
    if len(line) > LINE_CHARACTERS:
        return [Unclear(f"it is over {LINE_CHARACTERS >> 20} MiB")]
    reader = _LineReader(cwd, folder, runners)
    try:
        reader.read(line)
    except (RecursionError, _TooMuchError):
        return [*reader.parts, Unclear(f"it nests too deeply, or has over {PARTS:,} parts or {WORDS:,} words")]
    if _PRINTS_VARIABLES.search(line):  # What `source` has loaded may then be shown after all.
        return [
            part._replace(is_shown=True) if _is_sourced(part) and isinstance(part, FileUse) else part
            for part in reader.parts
        ]
    return list(reader.parts)


def _is_sourced(part: Part) -> bool:
    return isinstance(part, FileUse) and part.by is not None and part.by.words[0] in ("source", ".")


def _feeds_a_login(node: "Node") -> bool:
    later = node.next_named_sibling if node.parent and node.parent.type == "pipeline" else None
    return bool(later and re.search(r" --(password-stdin|with-token)\b", text_of(later)))


@functools.cache
def _language() -> Any:
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def _parser() -> "Parser":
    import tree_sitter

    return tree_sitter.Parser(_language())


class _LineReader:
    def __init__(self, cwd: Path, folder: str, runners: Sequence[str]) -> None:
        self.parts: dict[Part, None] = {}
        self._start = cwd
        self._folders = [Word(folder)]
        """Where the shell may be by now, from where it started."""
        self._known: dict[str, Sequence[str]] = {"HOME": [str(Path.home())], "TMPDIR": [tempfile.gettempdir()]}
        self._runners = runners
        self._place: Literal["here", "host", "container"] = "here"
        self._has_saved = self._has_staged = self._is_captured = False
        self._depth = self._words = 0

    def read(self, line: str, *, is_guess: bool = False) -> None:
        if self._depth > NESTING:
            raise _TooMuchError
        # tree-sitter takes a backslash and a line feed for a space, where the shell joins the two halves.
        joined = re.sub(r"(?<=[\w-])\\\n(?=[\w-])", "", line.replace("\r\n", "\n").replace("\0", ""))
        root = _parser().parse(joined.encode(errors="replace")).root_node
        if root.has_error and "<<" in joined:
            root = _parser().parse(with_here_strings(joined).encode(errors="replace")).root_node
        if root.has_error and not is_guess:
            self._add(Unclear("it does not parse"))
        self._depth += 1
        self._visit(root)
        self._depth -= 1

    def _add(self, part: Part) -> None:
        self.parts[part] = None
        if len(self.parts) > PARTS:
            raise _TooMuchError

    def _visit(self, node: "Node", redirects: Sequence["Node"] = ()) -> None:
        children, before, was_captured = node.named_children, self._folders, self._is_captured
        self._is_captured |= node.type == "command_substitution" or _feeds_a_login(node)
        if node.type == "command":
            self._visit_command(node, [*(child for child in children if child.type in _REDIRECTS), *redirects])
        elif node.type == "redirected_statement" and (body := node.child_by_field_name("body")):
            self._visit(body, [*(child for child in children if child != body), *redirects])
        elif node.type in ("list", "pipeline", "negated_command") and children:
            # tree-sitter hangs the last command's redirections on the whole list.
            for child in children:
                self._visit(child, redirects if child == children[-1] else ())
                if (operator := child.next_sibling) and operator.type != "&&":
                    self._folders = before if node.type == "pipeline" else self._either(before)
        else:
            for redirect in redirects:
                self._redirect(redirect)
            self._visit_other(node)
        self._is_captured = was_captured
        if node.type in _OWN_FOLDER:
            self._folders = before

    def _visit_other(self, node: "Node") -> None:
        if node.type in _REDIRECTS:
            self._redirect(node, [] if node.parent and node.parent.named_child_count == 1 else None)
            return
        name, values = (
            node.child_by_field_name("name") or node.child_by_field_name("variable"),
            node.children_by_field_name("value"),
        )
        if name and node.type in ("variable_assignment", "for_statement"):
            words = [word for value in values for word in self._expand(value)]
            earlier = self._known.pop(text_of(name), ())
            if len(words) == 1 and re.match(r"\$\(mktemp\b[^/]*(/tmp/[^)]*)?\)$", words[0].text):
                words = [Word(f"{tempfile.gettempdir()}/made-by-mktemp")]
            if words and all(word.is_literal for word in words):
                self._known[text_of(name)] = list(dict.fromkeys([*earlier, *(word.text for word in words)]))[
                    -EXPANSIONS:
                ]
        for child in node.named_children:
            before = self._folders
            self._visit(child)
            is_sure = (
                text_of(child).startswith("cd ") and all(self._is_folder(".", folder) for folder in self._folders)
                if self._folders is not before
                else True
            )
            if not is_sure or (child.next_sibling and child.next_sibling.type == "&"):
                self._folders = self._either(before)

    def _either(self, before: list[Word]) -> list[Word]:
        """A `cd` may have failed, or not been reached."""
        if len(folders := list(dict.fromkeys([*self._folders, *before]))) > _FOLDERS:
            raise _TooMuchError
        return folders

    def _visit_command(self, node: "Node", redirects: Sequence["Node"]) -> None:
        nodes = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        words = [word for own in nodes for word in self._expand(own)]
        for child in node.named_children:
            if child.type not in _REDIRECTS:
                self._visit(child)
        given = None
        for redirect in redirects:
            more, text = self._redirect(redirect, [word.text for word in words])
            words, given = words + more, text or given
        earlier = node.prev_named_sibling if node.parent and node.parent.type == "pipeline" else None
        self._command(words, given or (self._piped(earlier) if earlier else self._around(node)))

    def _piped(self, source: "Node") -> Word:
        words = (
            [word for child in source.named_children for word in self._expand(child)]
            if source.type == "command"
            else []
        )
        if words[:1] in ([Word("echo")], [Word("printf")]):
            text = " ".join(word.text for word in words[1:] if not re.fullmatch(r"-[neE]+|%s(\\n)?", word.text))
            return Word(text.replace("\\n", "\n"), all(word.is_literal for word in words))
        if words[:1] == [Word("find")]:
            return Word("\0".join(found_by([word.text for word in words])), is_literal=False, has_glob=True)
        strings = (child for child in source.named_children if child.type == "herestring_redirect")
        if words[:1] == [Word("cat")] and (string := next(strings, None)):
            return next(iter(self._expand(string.named_children[-1])), Word(""))
        return Word("", is_literal=False)

    def _around(self, node: "Node") -> Word | None:
        """tree-sitter puts the `| sh` of `cat <<END | sh` inside the here-document."""
        outer = node.parent and node.parent.type == "pipeline" and node.parent.parent
        return _document(outer) if outer and outer.type == "heredoc_redirect" else None

    def _redirect(self, node: "Node", command: Sequence[str] | None = None) -> tuple[list[Word], Word | None]:
        """Returns the command's own words that follow it, and any text that it gives as input."""
        if node.type == "file_redirect":
            operator = next((child.type for child in node.children if not child.is_named), "")
            targets = node.children_by_field_name("destination")
            for target in targets:
                self._visit(target)
            for word in self._expand(targets[0]) if targets and targets[0].type != "process_substitution" else ():
                if not (operator.endswith("&") and word.text.isdecimal()):
                    is_replaced = operator in (">", ">|") and command is not None and writes_over(command, word.text)
                    use = FileUse("write" if ">" in operator else "read", word.text, is_replaced=is_replaced)
                    self._file(use, word, is_guess=False)
            return [word for target in targets[1:] for word in self._expand(target)], None
        arguments = node.children_by_field_name("argument")
        words = [word for argument in arguments for word in self._expand(argument)]
        for child in node.named_children:
            if child.type in _REDIRECTS:
                words += self._redirect(child)[0]
            else:
                self._visit(child)
        if node.type == "herestring_redirect":
            return words, next(iter(self._expand(node.named_children[-1])), None)
        document = _document(node)
        if not any(
            re.search(r"""["'\\]""", text_of(child)) for child in node.children if child.type == "heredoc_start"
        ):
            for inner in re.findall(r"(?<!\\)`([^`]*)`", document.text):  # which tree-sitter takes for text
                self.read(inner)
        return words, document

    def _command(self, words: Sequence[Word], given: Word | None) -> None:
        if not words:
            return
        self._words += len(words)
        if self._words > WORDS:
            raise _TooMuchError
        texts = tuple(word.text for word in words)
        reading, name, before = read_words(texts), utilities.program_of(texts), (self._folders, self._place)
        for value in (value for value in reading.values if value.role == "folder"):
            path = value.text.removesuffix(".git") or "." if value.option == "--git-dir" else value.text
            self._change_folder(Word(path, words[value.at].is_literal))
        commands = [self._described(words, reading, folder, given) for folder in self._folders]
        if (not words[0].is_literal and re.search("[$`)]", name)) or (words[0].has_glob and name != "["):
            is_routine = len(words) > 1 and not any(map(_ALARMING.fullmatch, texts[1:]))
            self._add(Unclear("the shell works out which program it runs", is_routine))
        for command, folder in zip(commands, self._folders, strict=True):
            self._add(command)
            self._effects(words, command, folder)
        self._place = place if (place := reading.usage.place) != "here" else self._place
        self._inner(words, reading, given)
        if name != "eval":
            self._folders, self._place = before
        self._builtin(words, reading, given)

    def _described(
        self, words: Sequence[Word], reading: CommandReading, folder: Word, given: Word | None
    ) -> ShellCommand:
        texts = tuple(word.text for word in words)
        return ShellCommand(
            texts,
            operative(texts, reading),
            reading,
            folder.text,
            folder.is_literal and all(words[at].is_literal for at in reading.operands),
            self._place,
            given.text if given else "",
            self._has_saved,
            self._is_captured,
        )

    def _inner(self, words: Sequence[Word], reading: CommandReading, given: Word | None) -> None:
        scripts = inner_scripts(words, reading)
        for script in scripts:
            self._script(script, is_own_shell=reading.program != "eval")
        for inner in inner_commands(words, reading, _as_arguments(given), self._runners):
            self._command(inner, None if reading.usage.takes_input else given)
        for line in lines_in_code(reading):
            self.read(line, is_guess=True)
        usage = reading.usage
        if usage.operands == "shell" and not scripts and (not reading.operands or reading.has("-s")):
            if given:
                self._script(given, is_own_shell=True)
            elif reading.flags <= {"-i", "-l", "-s", "--login", "--norc", "--noprofile"} and self._place == "here":
                self._add(Unclear("it opens a shell for later input"))
        elif usage.place == "host" and not scripts and given and given.is_literal:
            self._script(given, is_own_shell=True)

    def _builtin(self, words: Sequence[Word], reading: CommandReading, given: Word | None) -> None:
        """Follow what changes the shell itself, or what its later commands will find."""
        name, texts = reading.program, [word.text for word in words]
        if name in ("cd", "pushd"):
            self._change_folder(next((word for word in words[1:] if not word.text.startswith("-")), Word("~")))
        elif name == "alias":
            for word in words[1:]:
                self.read(word.text.partition("=")[2])
        elif name in _PATCHING:
            if not (uses := utilities.patched("\n".join([*texts[1:], given.text if given else ""]))):
                self._add(Unclear("its patch comes from elsewhere"))
            for use in uses:
                self._file(use, Word(use.path), is_guess=False)
        elif reading.name == "git add":
            self._has_staged |= reading.has("-A --all -u") or "." in texts
        elif reading.name in ("git stash", "git stash push", "git commit") and not reading.operands:
            self._has_saved |= reading.name != "git commit" or self._has_staged or reading.has("-a --all")

    def _effects(self, words: Sequence[Word], command: ShellCommand, folder: Word) -> None:
        if command.reading.program in _PATCHING or self._place == "container":
            return
        unknown = [word for word in words if not word.is_literal]
        for effect in effects(command.words, command.reading, lambda path: self._is_folder(path, folder)):
            if isinstance(effect, Fetch):
                self._add(effect)
            elif isinstance(effect, Search):
                self._add(effect._replace(path=_below(folder.text, effect.path)))
            else:
                source = next((word for word in unknown if word.text in effect.path), Word(effect.path))
                self._file(effect._replace(by=command), source, is_guess=effect.verb == "read", folders=[folder])

    def _script(self, script: Word, *, is_own_shell: bool) -> None:
        before = self._folders
        if _SHELL_SETUP.fullmatch(script.text):
            self._add(Unclear("it runs the output of another command", is_routine=True))
        elif script.text.strip() or script.is_literal:
            self.read(script.text)
        else:
            self._add(Unclear("it runs the output of another command"))
        self._folders = before if is_own_shell else self._folders

    def _change_folder(self, target: Word) -> None:
        moved = (
            Word(_below(folder.text, target.text), folder.is_literal and target.is_literal) for folder in self._folders
        )
        self._folders = list(dict.fromkeys(moved))

    def _file(self, use: FileUse, source: Word, *, is_guess: bool, folders: Sequence[Word] = ()) -> None:
        for folder in folders or self._folders if not _NO_FILE.fullmatch(use.path) else ():
            path = _below(folder.text, use.path)
            if not is_guess or re.fullmatch(r"\S*[./]\S*|id_\w+", use.path) or os.path.lexists(self._on_disk(path)):
                self._add(
                    use._replace(path=path, is_certain=source.is_literal and (folder.is_literal or path == use.path))
                )

    def _expand(self, node: "Node") -> list[Word]:
        """A glob stands for itself as well as for what it matches now."""
        words = expand(node, self._known | {"PWD": [str(self._on_disk(folder.text)) for folder in self._folders]})
        for word in [word for word in words if word.has_glob and word.is_literal and word.text.count("*") < 4]:
            for folder in self._folders:
                with suppress(OSError, ValueError):
                    found = glob.iglob(os.path.expanduser(word.text), root_dir=self._on_disk(folder.text))  # noqa: PTH111, PTH207
                    words += map(Word, itertools.islice(found, PARTS // 4))
        return words

    def _on_disk(self, path: str) -> Path:
        return self._start / with_home(path)

    def _is_folder(self, path: str, folder: Word) -> bool:
        return os.path.isdir(self._on_disk(_below(folder.text, path)))  # noqa: PTH112


def _below(folder: str, path: str) -> str:
    return path if not folder or path.startswith(("/", "~")) else f"{folder}/{path}"


def _as_arguments(given: Word | None) -> list[Word]:
    """What `xargs` makes of its input."""
    if given and (given.is_literal or given.has_glob):
        return list(map(Word, filter(None, given.text.split("\0") if given.has_glob else given.text.split())))
    return [Word(PIPED_NAMES, is_literal=False)]


def _document(redirect: "Node") -> Word:
    return Word("".join(text_of(child) for child in redirect.children if child.type == "heredoc_body"))
