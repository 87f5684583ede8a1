"""A small terminal agent with Claude Code's flags, hooks and screen. Its messages are its script."""

import json
import os
import re
import subprocess
import sys
import time
import tty
import uuid
from pathlib import Path

HOME, WORDS = Path.home(), sys.argv[1:]


def option(name):
    return WORDS[WORDS.index(name) + 1] if name in WORDS else None


THREAD = option("--resume") or str(uuid.uuid4())


def write_down(**entry):
    with (HOME / "diary").open("a") as file:
        print(json.dumps(entry), file=file)


def hook(event, **more):
    """Returns what the hook printed."""
    for group in json.loads(Path(option("--settings")).read_text())["hooks"].get(event, ()):
        said = json.dumps({"hook_event_name": event, "session_id": THREAD, "cwd": str(Path.cwd()), **more})
        ran = subprocess.run(group["hooks"][0]["command"], shell=True, input=said, text=True, capture_output=True)
        return ran.stdout + ran.stderr
    return ""


def call(tool, arguments):
    entry = json.loads(Path(option("--mcp-config")).read_text())["mcpServers"]["hive"]
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "claude-code"}}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([entry["command"], *entry["args"]], env=os.environ | entry["env"], **pipes) as gateway:
        for method, params in (("initialize", hello), ("tools/call", {"name": tool, "arguments": arguments})):
            request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            print(json.dumps(request), file=gateway.stdin, flush=True)
            while "method" in (reply := json.loads(gateway.stdout.readline())):
                pass
    return reply["result"]["content"][0]["text"] if "result" in reply else reply["error"]["message"]


def draw(*lines):
    if "-p" not in WORDS:
        print("\x1b[2J\x1b[H" + "\r\n".join(lines), end="", flush=True)


def steps_for(message):
    """A council's role takes its next turn from ~/council.json."""
    if seat := re.search(r'run_id "(\w+)" and role "(\w+)"', message):
        (HOME / THREAD).write_text(json.dumps(seat.groups()))
    if (HOME / THREAD).exists():
        (run, role), turns = json.loads((HOME / THREAD).read_text()), json.loads((HOME / "council.json").read_text())
        steps = turns[role].pop(0) if len(turns[role]) > 1 else turns[role][0]
        (HOME / "council.json").write_text(json.dumps(turns))
        return json.loads(json.dumps(steps).replace("RUN", run))
    if "HIVE_TODO" in os.environ and "DO " not in message:
        return [["sh", "echo $HIVE_ATTEMPT > $HIVE_TODO.txt; echo Done."]]
    return json.loads(message.partition("DO ")[2] or "[]")


def take_turn(message):
    write_down(message=message)
    draw("Thinking (esc to interrupt)")
    hook("UserPromptSubmit")
    reply = f"Heard: {message}"
    for step in steps_for(message):
        match step:
            case ["call", tool, arguments]:
                last_check = re.findall(r"check:\d+", reply)[-1:] or ["check:0"]
                reply = call(tool, json.loads(json.dumps(arguments).replace("check:LAST", last_check[0])))
                write_down(result=reply)
            case ["sh", line]:
                reply = subprocess.getoutput(line)
                write_down(result=reply)
            case ["guarded", line]:
                said = hook("PreToolUse", tool_name="Bash", tool_input={"command": line})
                reply = said + subprocess.getoutput(line) if not said or "additionalContext" in said else said
                write_down(result=reply)
            case ["await", name]:
                while not (HOME / name).exists():
                    time.sleep(0.02)
            case ["dialog"]:
                draw("Do you want to proceed?", "\u276f 1. Yes", "  2. No", "Esc to cancel")
                write_down(answer=os.read(0, 1).decode())
            case ["exit"]:
                sys.exit(3)
    hook("Stop", last_assistant_message=reply)
    return reply


def converse():
    tty.setraw(0)
    print("\x1b[?2004h", end="")
    reply, typed = take_turn(option("--")) if option("--") else "", b""
    while True:
        text = re.sub("\x1b\\[20[01]~", "", typed.decode(errors="replace")).replace("\r", "\n")
        shown = ascii(text)[1:40] if text else "\x1b[2mTry something\x1b[0m"
        draw(reply[-60:], "\u2500" * 20, f"\u276f {shown}", "\u2500" * 20)
        if (keys := os.read(0, 1 << 20)) == b"\r":
            reply, typed = take_turn(text), b""
        else:
            typed += keys or sys.exit()


brief = option("--append-system-prompt-file")
write_down(start={"words": WORDS, "pid": os.getpid(), "thread": THREAD, "brief": brief and Path(brief).read_text()})
if "-p" in WORDS:
    print(json.dumps({"result": take_turn(sys.stdin.read()), "session_id": THREAD, "is_error": False}))
else:
    converse()
