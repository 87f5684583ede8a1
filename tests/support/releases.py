"""An earlier release's real code, from this repository's history."""

import json
import subprocess
import sys
from pathlib import Path

COMMITS = {1: "871e604", 2: "9cf7aaf"}
ROOT = Path(__file__).parents[2]


class Release:
    def __init__(self, number, folder):
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", COMMITS[number], "hived", "protocol"])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
        self._path = f"{folder}:{folder}/protocol"

    def env(self, teammate):
        """In this environment `hive`, and the daemon that it starts, are that release's."""
        return teammate.env | {"PYTHONPATH": self._path}

    def run(self, teammate, *words, **options):
        return teammate.run(*words, env=self.env(teammate), **options)

    def json(self, teammate, *words):
        return json.loads(self.run(teammate, *words, "--json").stdout)
