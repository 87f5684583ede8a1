"""Every client's way to write a variable, turned into `${VARIABLE_NAME}`."""

import re

from hive_protocol.projections.catalog import Definition
from hived.api.environment import VARIABLE_NAME
from hived.clients.manifests.references import REFERENCE, as_name, rewrite

_RESPELLED = [
    (rf"\$?\{{env:({VARIABLE_NAME})\}}", r"${\1}"),
    (rf"\$\{{(?:localEnv:|env\.)({VARIABLE_NAME})\}}", r"${\1}"),
    (r"\$\{userHome\}", "${HOME}"),
    (r"\$\{(?:workspaceRoot|workspacePath|cwd|CLAUDE_PROJECT_DIR)\}", "${workspaceFolder}"),
    (r"\$\{(?:/|pathSeparator)\}", "/"),
]
_ASKED = re.compile(r"\$\{(?:input:|user_config\.)([^{}]+)\}")
# Only a word of its own, since a password may hold a dollar sign.
_BARE = re.compile(r"(?<![^\s=:/])\$([A-Z_][A-Z0-9_]+)(?![^\s/:@&])")
_SHELLS = ("sh", "bash", "zsh", "dash", "fish", "pwsh", "powershell")


def normalise(definition: Definition, warnings: list[str]) -> Definition:
    is_shell = (definition.command or "").rpartition("/")[2] in _SHELLS

    def respell(field: str, key: str, text: str) -> str:
        for pattern, replacement in _RESPELLED:
            text = re.sub(pattern, replacement, text)
        text = _ASKED.sub(lambda match: f"${{{as_name(match[1])}}}", text)
        if not (is_shell and field == "argument"):
            text = _BARE.sub(r"${\1}", text)
            for unknown in re.findall(r"\$\{[^{}]*\}|\{file:[^{}]*\}", REFERENCE.sub("", text)):
                warnings.append(f"hive cannot fill in {unknown}, and passes it on as it is")
        return text

    return rewrite(definition, respell)
