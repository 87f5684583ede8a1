"""What a harness runs before each tool call, and at each change of state: `hook.py SOCKET MARKER HARNESS PROJECT`.

It runs under `python -I -S` and imports almost nothing, so it does not even parse its input: the daemon does. The
daemon sends a dot twice a second while it thinks or holds the call, and then one line, which is the answer.
"""

import _socket
import os
import sys

GUARDED_PATIENCE_S = 10
PATIENCE_S = 2
UNANSWERED = "hive did not answer, and the team has rules for tools, so this is blocked. Ask the user to run: hive up"


def ask_daemon(socket: str, marker: str, harness: str, project: str) -> int:
    """Returns 1 if the daemon gave no answer. The command around it then blocks the call, if there is a marker."""
    asker = [harness, project, os.environ.get("HIVE_AGENT", ""), os.environ.get("HIVE_SESSION", "")]
    # In JSON a line feed is only ever white space.
    request = os.fsencode("\0".join(asker)).hex().encode() + b"\n" + sys.stdin.buffer.read().replace(b"\n", b" ")
    link, said = _socket.socket(_socket.AF_UNIX), b""
    link.settimeout(GUARDED_PATIENCE_S if os.access(marker, os.F_OK) else PATIENCE_S)
    try:
        link.connect(socket)
        link.sendall(request + b"\n")
        while not said.endswith(b"\n") and (more := link.recv(1 << 16)):
            said += more
    except OSError:
        return 1
    finally:
        link.close()
    if not said.endswith(b"\n"):
        return 1
    os.write(1, said.lstrip(b".").strip())
    return 0


if __name__ == "__main__":
    os._exit(ask_daemon(*sys.argv[1:]))
