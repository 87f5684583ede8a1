"""A repository with a failing test, and turns for the council's roles."""

import sys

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
