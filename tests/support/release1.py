"""Release 1's real code, from this repository's history."""

import json
import subprocess
from pathlib import Path

COMMIT = "871e604"
ROOT = Path(__file__).parents[2]


class Release1:
    def __init__(self, folder):
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", COMMIT, "hived", "protocol"])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        self._path = f"{folder}:{folder}/protocol"

    def env(self, teammate):
        """In which `hive`, and the daemon that it starts, are release 1's."""
        return teammate.env | {"PYTHONPATH": self._path}

    def run(self, teammate, *words, **options):
        return teammate.run(*words, env=self.env(teammate), **options)

    def json(self, teammate, *words):
        return json.loads(self.run(teammate, *words, "--json").stdout)
