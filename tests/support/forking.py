"""Runs `hive` in a fork of a process that has imported it already, which saves most of a command's time."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

from hived.cli import main
from hived.cli.root import hive

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([__name__])
for _name in hive.list_commands(None):
    hive.get_command(None, _name)


def run_forked(argv, cwd, env, stdin, timeout_s):
    """Returns its exit code, and what it wrote to stdout and to stderr."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "err")]
        streams[0].write_text(stdin)
        process = _FORKS.Process(target=_hive, args=(argv, cwd, env, streams))
        process.start()
        process.join(timeout_s)
        process.kill()
        return process.exitcode, *(path.read_text() for path in streams[1:])


def _hive(argv, cwd, env, streams):
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT if number else os.O_RDONLY), number)
    sys.stdin, sys.argv = open(0), argv  # noqa: SIM115
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    main()
