"""Reading and rewriting the command line of `npx`, `uvx`, `pipx run` or `docker run`."""

import functools
import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from hive_protocol.projections.catalog import Definition

Runner = Literal["npx", "uvx", "pipx", "docker"]
Option = tuple[str, str | None]


class _Grammar(NamedTuple):
    switches: str
    valued: str
    """An option that is neither hides where the package stands."""
    naming: tuple[str, ...]
    """The options that name a package, so that the first word is a program of it."""
    spec: str
    exact: str


_PYTHON_SPEC = (
    r"(?P<name>[A-Za-z0-9][\w.-]*(\[[\w,. -]*\])?) *(@(?=[\w.!+]+$)|==(?=[\w.!+]+$)|(?=[<>=!~]|$))(?P<version>.*)"
)
_PYTHON_VERSION = r"\d[\w.!+]*"
_GRAMMARS: dict[Runner, _Grammar] = {
    "npx": _Grammar(
        r"-y|--yes|--no(-.*)?|-q|--quiet|-s|--silent|--(prefer-)?o(ff|n)line|--ignore-scripts",
        r"-p|--(package|registry|before|loglevel|cache|userconfig|node-options)",
        ("-p", "--package"),
        r"(?P<name>(@[\w.-]+/)?\w[\w.-]*)(@(?P<version>[^/:]*))?",
        r"\d+\.\d+\.\d+(-[\w.-]+)?(\+[\w.-]+)?",
    ),
    "uvx": _Grammar(
        r"-[qvnU]+|--no-(?!(binary|build)-package).*|--(quiet|verbose|isolated|offline|refresh|upgrade|reinstall"
        r"|native-tls|system-certs|managed-python)",
        r"-[pwifc]|--(from|with|python|index|default-index|(extra-)?index-url|index-strategy|find-links|exclude-newer"
        r"|prerelease|constraints|env-file|directory|keyring-provider|allow-insecure-host|refresh-package)",
        ("--from",),
        _PYTHON_SPEC,
        _PYTHON_VERSION,
    ),
    "pipx": _Grammar(
        r"-[qv]+|--no-.*|--(quiet|verbose|refresh|system-site-packages)",
        r"-i|--(spec|with|python|index-url|pip-args|backend)",
        ("--spec",),
        _PYTHON_SPEC,
        _PYTHON_VERSION,
    ),
    "docker": _Grammar(
        r"-[itdqP]+|--(rm|init|interactive|tty|detach|quiet|privileged|read-only|publish-all|no-healthcheck"
        r"|oom-kill-disable|sig-proxy|disable-content-trust|use-api-socket)",
        r"-[A-Za-z]|--.+",
        (),
        r"(?P<name>[^@\s$]+)(@(?P<version>.*))?",
        r"sha256:[0-9a-f]{64}",
    ),
}
_STARTS: dict[tuple[str, ...], Runner] = {
    ("npx",): "npx",
    ("uvx",): "uvx",
    ("uv", "tool", "run"): "uvx",
    ("pipx", "run"): "pipx",
    ("docker", "run"): "docker",
    ("podman", "run"): "docker",
}
_FETCHES = re.compile(
    r"(^|[\s/;&|(\"'])(npx|pnpx|bunx|uvx|dnx|(npm|bun) (x|exec)|(pnpm|yarn) dlx|uv tool run|pipx run"
    r"|(docker|podman)( \S+)*? run)(\s|$)| (npm|jsr):"
    r"|(^|[\s/;&|(\"'])((pip3?|pipx|gem|cargo|npm|pnpm|go) (install|i|add|create|init)|yarn (add|create)"
    r"|nix (run|shell)|jbang|pixi exec|uv( \S+)+ tool run|go run( -\S+)* \S+@(?!v\d+\.\d+\.\d+)\S+"
    r"|(deno|uv) (run|x)( -\S+)* https?://\S+"
    r"|uv( \S+){0,6} run( \S+)* (--with-requirements|--script|--with|-w)(=\S+)?)(\s|$)"
)
_LOCAL = re.compile(r"\.{0,2}/|\.$|~/|file:|\$\{workspaceFolder\}")
_COMMIT = re.compile(r"[@#][0-9a-f]{40}(#.*)?$")


class Package(NamedTuple):
    name: str
    """The name includes a package's extras, or an image's tag."""
    version: str
    """The version is kept as it is written: a range, a tag, or nothing."""


class RunnerLine(NamedTuple):
    runner: Runner
    start: tuple[str, ...]
    options: tuple[Option, ...]
    """But for those that name a package."""
    specs: tuple[str, ...]
    program: str | None
    """None if it is the package's own."""
    arguments: tuple[str, ...]

    @property
    def is_local(self) -> bool:
        return all(_LOCAL.match(spec) for spec in self.specs)

    @property
    def is_pinned(self) -> bool:
        return all(map(self._is_fixed, self.specs)) and not self.loose_extras()

    def loose_extras(self) -> list[str]:
        """The packages beside its own that have neither a version nor a cut-off date."""
        if self.runner not in ("uvx", "pipx") or any(name == "--exclude-newer" for name, _ in self.options):
            return []
        values = (value or "" for name, value in self.options if name in ("-w", "--with"))
        return [
            spec for value in values for spec in re.split(r",(?![^[]*\])", value) if not self._is_fixed(spec.strip())
        ]

    @property
    def is_frozen(self) -> bool:
        return any(
            name in ("--before", "--exclude-newer") or (name == "--pip-args" and "==" in (value or ""))
            for name, value in self.options
        )

    def packages(self) -> list[Package]:
        """Those that come from a registry."""
        return list(filter(None, map(self._package, self.specs)))

    def is_exact(self, version: str) -> bool:
        return bool(re.fullmatch(_GRAMMARS[self.runner].exact, version))

    def spec(self, package: Package) -> str:
        """Write a package as an installer takes it."""
        name, version = package
        if self.runner in ("npx", "docker"):
            return f"{name}@{version}" if version else name
        return name + ("" if version == "latest" else f"=={version}" if self.is_exact(version) else version)

    def installable(self) -> list[str]:
        return [self.spec(package) if (package := self._package(spec)) else spec for spec in self.specs]

    def option_words(self, *, only: Sequence[str] | None = None, without: Sequence[str] = ()) -> list[str]:
        return _spelled(one for one in self.options if one[0] not in without and (only is None or one[0] in only))

    def pinned(self, packages: Sequence[Package], freezing: Option | None) -> list[str]:
        """The command line for exact versions."""
        options = [one for one in self.options if one[0] not in ("--before", "--exclude-newer", "--pip-args")]
        return self._replace(
            options=(*options, *filter(None, [freezing])), specs=tuple(map(self.spec, packages))
        ).words()

    def words(self) -> list[str]:
        if self.program is None:
            return [*self.start, *self.option_words(), *self.specs, *self.arguments]
        named = (f"{_GRAMMARS[self.runner].naming[-1]}={spec}" for spec in self.specs)
        return [*self.start, *self.option_words(), *named, self.program, *self.arguments]

    def pip_words(self) -> list[str]:
        """Those of pipx's `--pip-args` that are not frozen dependencies."""
        words = (word for name, value in self.options if name == "--pip-args" for word in shlex.split(value or ""))
        return [word for word in words if not re.fullmatch(rf"\w[\w.-]*=={_PYTHON_VERSION}", word)]

    def _package(self, spec: str) -> Package | None:
        match = re.fullmatch(_GRAMMARS[self.runner].spec, spec)
        return Package(match["name"], match["version"] or "") if match else None

    def _is_fixed(self, spec: str) -> bool:
        package = self._package(spec)
        return bool(_COMMIT.search(spec) or _LOCAL.match(spec) or (package and self.is_exact(package.version)))


def runner_line(definition: Definition) -> RunnerLine | None:
    """None if its command is no runner, or one whose package hive cannot make out."""
    return _read((definition.command or "", *definition.args))


def is_pinned(definition: Definition) -> bool | None:
    """None if it fetches no package. One that may, in a way that hive cannot read, is not pinned."""
    if found := runner_line(definition):
        return None if found.is_local else found.is_pinned
    line = " ".join((definition.command or "", *definition.args))[:2000]
    loose = re.sub(rf" (--with|-w)[ =]([\w.\[\]-]+=={_PYTHON_VERSION},?)+(?= )", "", line)
    return False if _FETCHES.search(loose) else True if loose != line and _FETCHES.search(line) else None


@functools.lru_cache(256)
def _read(words: tuple[str, ...]) -> RunnerLine | None:
    spelled = (words[0].rpartition("/")[2], *words[1:])
    if not (start := next((start for start in _STARTS if spelled[: len(start)] == start), None)):
        return None
    grammar, rest, options = _GRAMMARS[_STARTS[start]], list(words[len(start) :]), list[Option]()
    while rest and rest[0].startswith("-") and (word := rest.pop(0)) != "--":
        name, equals, value = word.partition("=")
        is_switch = re.fullmatch(grammar.switches, name)
        if not (is_switch or re.fullmatch(grammar.valued, name)) or not rest:
            return None
        options.append((name, value if equals else None if is_switch else rest.pop(0)))
    if not rest:
        return None
    named = tuple(value or "" for name, value in options if name in grammar.naming)
    others = tuple(option for option in options if option[0] not in grammar.naming)
    specs, program = (named, rest[0]) if named else ((rest[0],), None)
    return RunnerLine(_STARTS[start], words[: len(start)], others, specs, program, tuple(rest[1:]))


def _spelled(options: Iterable[Option]) -> list[str]:
    return [
        word
        for name, value in options
        for word in ([name] if value is None else [f"{name}={value}"] if name.startswith("--") else [name, value])
    ]
