"""One turn of an unattended agent, run in its tmux pane: `python -m hived.work.queue.turn_program FOLDER`.

It outlives the daemon, shows what the agent does, and writes the status into the turn's folder. A turn that has no
status and no process was cut off.
"""

import codecs
import json
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path

from hived.base.sandbox.srt import CommandLine, Confinement

ORDER, PROMPT, OUTPUT, COMPLAINTS, STATUS = "order.json", "prompt.txt", "stdout.txt", "stderr.txt", "status"
STOPPED = 130
_SHUTTING_DOWN = (signal.SIGHUP, signal.SIGTERM, signal.SIGKILL)
_LOOK_S = 0.1


def main(folder: Path) -> None:
    order = json.loads((folder / ORDER).read_bytes())
    (folder / ORDER).write_text("")  # It held the person's variables.
    line = CommandLine(order["words"], Path(order["cwd"]), order["env"])
    confinement = Confinement(*order["confinement"]) if order["confinement"] else None
    stops: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: stops.append(number))
    print(f"{order['title']}\nCtrl-C stops it and hands the todo to you.\n", flush=True)
    with confinement.around(line) if confinement else nullcontext(line) as line:
        code = _run(line, folder, _showing(order["harness"]), confinement.output().read if confinement else str)
    if stops or -code not in _SHUTTING_DOWN:
        (folder / f"{STATUS}.new").write_text(str(STOPPED if stops else code))
        (folder / f"{STATUS}.new").replace(folder / STATUS)


def _run(line: CommandLine, folder: Path, shown: Callable[[str], str], complaint: Callable[[str], str]) -> int:
    """The output goes to files, since a process that the agent leaves behind would keep a pipe open."""
    with (
        (folder / PROMPT).open("rb") as prompt,
        (folder / OUTPUT).open("wb") as stdout,
        (folder / COMPLAINTS).open("wb") as stderr,
        (folder / OUTPUT).open("rb") as said,
        (folder / COMPLAINTS).open("rb") as complained,
    ):
        process = subprocess.Popen(line.words, cwd=line.cwd, env=line.env, stdin=prompt, stdout=stdout, stderr=stderr)
        decode, rest = codecs.getincrementaldecoder("utf-8")("replace").decode, ""
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_LOOK_S)
            *lines, rest = (rest + decode(said.read())).split("\n")
            for text in filter(None, [*map(shown, lines), complaint(complained.read().decode(errors="replace"))]):
                print(text, flush=True)
            if process.returncode is not None:
                return process.returncode


def _showing(harness: str | None) -> Callable[[str], str]:
    if harness is None:
        return str
    from hived.clients.agents.known import progress_in  # A plain program's turn starts sooner without this.

    return lambda line: progress_in(harness, line).shown


if __name__ == "__main__":
    main(Path(sys.argv[1]))
