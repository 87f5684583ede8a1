"""How a runner's package is installed into one folder, from which it then runs with no network."""

import re
from pathlib import Path
from typing import NamedTuple

from hived.api.errors import HiveError
from hived.govern.servers.launches import ServerLaunch
from hived.govern.servers.packages.registries import tool_beside
from hived.govern.servers.packages.runners import RunnerLine

_ONLY_FOR_RUNNING = (
    "-y",
    "--yes",
    "--no",
    "--isolated",
    "--env-file",
    "--directory",
    "--no-cache",
    "--refresh",
    "--cache",
)


class InstallStep(NamedTuple):
    words: list[str]
    settings: tuple[str, ...]
    """The files in the home folder that tell the tool which registry to use."""


def install_steps(invocation: RunnerLine, launch: ServerLaunch, folder: Path) -> list[InstallStep]:
    options, specs = invocation.option_words(without=_ONLY_FOR_RUNNING), invocation.installable()
    if invocation.runner == "npx":
        npm = [tool_beside(launch, "npm"), "--global", f"--prefix={folder}", "--no-audit", "--no-fund"]
        # A package's install scripts run by themselves, without the file that may hold a login.
        return [
            InstallStep([*npm, "install", "--ignore-scripts", *options, *specs], (".npmrc",)),
            InstallStep([*npm, "rebuild", *invocation.option_words(only=("--ignore-scripts",))], ()),
        ]
    if invocation.runner == "uvx":
        uv = [tool_beside(launch, "uv"), "tool", "install", "--compile-bytecode"]
        return [InstallStep([*uv, *options, *specs], (".config/uv",))]
    extras = [value for name, value in invocation.options if name == "--with" and value]
    words = [invocation.start[0], "install", *invocation.option_words(without=(*_ONLY_FOR_RUNNING, "--with"))]
    return [
        InstallStep(
            [*words, *(f"--preinstall={extra}" for extra in extras), *specs], (".config/pip", ".pip", ".config/uv")
        )
    ]


def install_variables(folder: Path) -> dict[str, str]:
    programs, packages = str(folder / "bin"), str(folder / "lib")
    return {
        "UV_TOOL_DIR": packages,
        "UV_TOOL_BIN_DIR": programs,
        "UV_LINK_MODE": "copy",
        "PIPX_HOME": packages,
        "PIPX_BIN_DIR": programs,
        "PIPX_MAN_DIR": packages,
    }


def installed_program(invocation: RunnerLine, folder: Path) -> str:
    """The one that is named, or that is named like the package, or else the only one."""
    if invocation.program:
        places = (*folder.glob("bin"), *folder.glob("lib/*/bin"), *folder.glob("lib/venvs/*/bin"))
        return next(
            (str(path) for place in places if (path := place / invocation.program).exists()), invocation.program
        )
    programs = sorted(folder.glob("bin/*"))
    name = re.split(r"[\[@=<>!~ ]", invocation.specs[0].rpartition("/")[2])[0]
    if named := [path for path in programs if path.name == name]:
        return str(named[0])
    if len({path.resolve() for path in programs}) != 1:
        names = ", ".join(path.name for path in programs) or "none"
        raise HiveError(f"{invocation.specs[0]} has no one program to run, but {names}", "name it in the command")
    return str(programs[0])


def npm_complaint(output: str) -> str:
    """npm gives the cause first, and ends with advice and the path of its log. Empty for any other output."""
    found = re.search(r"^npm (?:error|ERR!) (?!code |syscall |errno |path )(\S.*)", output, re.MULTILINE)
    return f"npm: {found[1]}" if found else ""
