"""A runner whose agent is a shell script: it runs each line of its prompt that begins with `run: `."""

import json
from pathlib import Path

from tests.support.sessions import script
from tests.support.todos import add

AGENT = """prompt=$(cat)
eval "$(printf '%s\\n' "$prompt" | sed -n 's/^run: //p')"
"""


def hire(teammate, more="", checks=("test ! -e broken",)):
    script(agent := Path.home() / "agent", AGENT)
    teammate.configure(
        f'checks = {json.dumps(checks)}\n[agents]\ndefault = "sh"\n[agents.profiles.sh]\ncommand = "{agent}"\n{more}'
    )


def task(teammate, title, line=None, **fields):
    return add(teammate, title, body=f"run: {line or f'echo {title} > {title}'}", **fields)


def drain(teammate, *words, code=0):
    return teammate.json("work", "--wait", "--unconfined", *words, code=code)
