"""A repository with a failing test, and turns for the council's roles."""

import json
import sys
from pathlib import Path

from tests.support.git import commit

CHECK = f"{sys.executable} -B test_sum.py"
CONTRACT = ["Fix add", "--criterion", "add(2, 2) is 4", "--check", CHECK]
FIX = "echo 'def add(a, b): return a + b' > sum.py"
BOTCH = "echo 'def add(a, b): return a' > sum.py"
MEASURED = {"claim": "It adds", "confidence": "high", "evidence": ["check:LAST"], "criterion": 1}


def break_sum(checkout):
    commit(
        checkout, {"sum.py": "def add(a, b): return a - b\n", "test_sum.py": "import sum\nassert sum.add(2, 2) == 4\n"}
    )


def handoff(role, run_id="RUN", **parts):
    return {"run_id": run_id, "role": role, "summary": f"The {role} is done.", "next_action": "Go on.", **parts}


RUN_CHECKS = ["call", "council_check", {"run_id": "RUN"}]


def hand(role, **parts):
    return ["call", "council_handoff", handoff(role, **parts)]


def forge(line):
    return [["sh", line], hand("forger")]


PASS = [RUN_CHECKS, hand("sentinel", verdict="pass", findings=[MEASURED])]
FAIL = [RUN_CHECKS, hand("sentinel", verdict="fail")]


def cast(**turns):
    """Each role's turns, in order. The last is repeated."""
    usual = {role: [[hand(role)]] for role in ("queen", "scout", "scribe")}
    usual |= {"architect": [[hand("architect", scope=["sum.py"])]], "forger": [forge(FIX)], "sentinel": [PASS]}
    (Path.home() / "council.json").write_text(json.dumps(usual | turns))
