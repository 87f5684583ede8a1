"""The hook that hive writes, run as a harness runs it."""

import json
import subprocess

FILES = {"claude": ".claude/settings.local.json", "codex": ".codex/hooks.json"}


class Hook:
    def __init__(self, teammate, harness="claude"):
        teammate.run("connect", harness, "--keep-direct")
        (group,) = json.loads((teammate.checkout / FILES[harness]).read_text())["hooks"]["PreToolUse"]
        self._command, self._teammate = group["hooks"][0]["command"], teammate

    def start(self, tool, **arguments):
        cwd, pipe = self._teammate.checkout, subprocess.PIPE
        said = {
            "hook_event_name": "PreToolUse",
            "session_id": "t",
            "cwd": str(cwd),
            "tool_name": tool,
            "tool_input": arguments,
        }
        process = subprocess.Popen(
            self._command,
            shell=True,
            cwd=cwd,
            env=self._teammate.env,
            text=True,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            start_new_session=True,
        )
        with process.stdin:
            process.stdin.write(json.dumps(said, indent=1))
        return process

    def refusal(self, tool, **arguments):
        return refusal(self.start(tool, **arguments))


def refusal(process):
    """Empty if the call may go ahead."""
    with process:
        printed, complaint = process.stdout.read(), process.stderr.read()
    assert process.returncode in (0, 2)
    if process.returncode or not printed:
        return complaint if process.returncode else ""
    answer = json.loads(printed)["hookSpecificOutput"]
    assert answer["permissionDecision"] == "deny"
    return answer["permissionDecisionReason"]
