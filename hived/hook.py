"""What an agent's program runs before each tool call, and at each change of state.

    hook.py USERS_HOME PROGRAM SILENCE SOURCE [WORKSPACE_FOLDER SOCKET]...

It runs under `python -I -S` and imports almost nothing, so it does not even parse its input: the daemon does. The
daemon sends a dot twice a second while it thinks or holds the call, and then one line: a digit that says how strict
the answer is, and the answer. `clients/agents/hooks.py` has the command around it, which blocks on any other exit.
"""

import _socket
import os
import sys
import time

ANSWERED, BLOCKED = 7, 8
INPUT_BYTES = 30 << 20
GUARDED_PATIENCE_S = 10
PATIENCE_S = 3
DEADLINE_S = 165
"""Some programs run the call when a hook times out, so this is shorter than the time that they are told to wait."""
_KEPT = ("LANG", "LC_", "TZ", "XDG_", "TMUX_TMPDIR", "HIVE_TMUX_SOCKET", "USER", "LOGNAME", "SHELL")
_START = "from hived.client.launch import start_for_hook; start_for_hook()"


def main(home: str, program: str, silence: str, source: str, *places: str) -> int:
    said, deadline_s = sys.stdin.buffer.read(INPUT_BYTES + 1), time.monotonic() + DEADLINE_S
    workspaces = [pair for pair in zip(places[::2], places[1::2], strict=True) if os.access(pair[0], os.F_OK)]
    if len(said) > INPUT_BYTES and any(_is_guarded(folder) for folder, _ in workspaces):
        return _block(f"hive cannot check a call of over {INPUT_BYTES >> 20} MiB, so it is blocked. Split it up.")
    names = ("CLAUDE_PROJECT_DIR", "HIVE_AGENT", "HIVE_SESSION")
    asker = [program, source, str(os.getpid()), *(os.environ.get(name, "") for name in names)]

    def ask(question: str, folder: str, socket: str) -> bytes:
        # In JSON a line feed is only ever white space.
        request = b"%s\n%s\n" % (os.fsencode("\0".join([question, *asker])).hex().encode(), said.replace(b"\n", b" "))
        return _exchange(request, folder, socket, None if source == "report" else home, deadline_s)

    owners = [one for one in workspaces if ask("is it yours", *one) == b"1"] if len(workspaces) > 1 else []
    answer = b"0"
    # The others go first, so that nobody approves a call which one of them then denies.
    for folder, socket in sorted(workspaces, key=owners.__contains__):
        question = "judge a visitor" if owners and (folder, socket) not in owners else "judge"
        if not (given := ask(question, folder, socket)) and _is_guarded(folder):
            return _block("hive did not answer, and the team has rules, so this is blocked. The user can run: hive up")
        if (answer := max(answer, given)).startswith(b"2"):
            break
    os.write(1, answer[1:] or silence.encode())
    return ANSWERED


def _is_guarded(folder: str) -> bool:
    return not os.access(f"{folder}/unguarded", os.F_OK)


def _block(why: str) -> int:
    os.write(2, f"{why}\n".encode())
    return BLOCKED


def _exchange(request: bytes, folder: str, socket: str, home: str | None, deadline_s: float) -> bytes:
    """Returns nothing if there was no answer. With a home, it starts a daemon that is down."""
    patience_s = GUARDED_PATIENCE_S if _is_guarded(folder) else PATIENCE_S
    link, said = _socket.socket(_socket.AF_UNIX), b""
    link.settimeout(patience_s)
    try:
        if link.connect_ex(socket):
            if home is None:
                return b""
            _start_daemon(folder, home, time.monotonic() + patience_s)
            link.close()
            (link := _socket.socket(_socket.AF_UNIX)).settimeout(patience_s)
            link.connect(socket)
        link.sendall(request)
        while not said.endswith(b"\n") and time.monotonic() < deadline_s and (more := link.recv(1 << 16)):
            said += more
    except OSError:
        return b""
    finally:
        link.close()
    return said.lstrip(b".").strip() if said.endswith(b"\n") else b""


def _start_daemon(folder: str, home: str, deadline_s: float) -> None:
    """A project's settings can set this process's variables, so the daemon gets few of them."""
    variables = {name: value for name, value in os.environ.items() if name.startswith(_KEPT)}
    variables |= {"HOME": home, "PATH": f"{os.defpath}:/usr/local/bin:/opt/homebrew/bin"}
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_RDWR, 0) for stream in range(3)]
    pid = os.posix_spawn(sys.executable, [sys.executable, "-P", "-c", _START, folder], variables, file_actions=quiet)
    while not os.waitpid(pid, os.WNOHANG)[0] and time.monotonic() < deadline_s:
        time.sleep(0.02)


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
