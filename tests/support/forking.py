"""Runs `hive` in a fork of a process that has imported it already, which saves most of a command's time."""

import multiprocessing
import os
import sys
import tempfile
from multiprocessing.connection import wait
from pathlib import Path

from hived.api.errors import HiveError, from_wire, to_wire
from hived.cli import main
from hived.cli.root import hive
from hived.client import channel

TIMEOUT_S = 90
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([__name__])
for _name in hive.list_commands(None):
    hive.get_command(None, _name)


def run_forked(argv, cwd, env, stdin, ensure_daemon=None):
    """Returns its exit code, stdout and stderr. `ensure_daemon` is called here when the command needs a daemon."""
    with tempfile.TemporaryDirectory() as folder:
        streams, (ours, theirs) = [Path(folder, name) for name in ("in", "out", "err")], _FORKS.Pipe()
        streams[0].write_text(stdin)
        process = _FORKS.Process(target=_hive, args=(argv, cwd, env, streams, ensure_daemon and theirs))
        process.start()
        try:
            while ours in wait([ours, process.sentinel], TIMEOUT_S):
                try:
                    ours.send(ensure_daemon(ours.recv()))
                except HiveError as error:
                    ours.send(to_wire(error))
            process.join(1)
        finally:
            if process.exitcode is None:
                process.kill()
        return process.exitcode, *(path.read_text() for path in streams[1:])


def _hive(argv, cwd, env, streams, tests_process):
    def ask_for_daemon(folder):
        tests_process.send(folder)
        if error := tests_process.recv():
            raise from_wire(error)

    if tests_process:
        channel.ensure_daemon = ask_for_daemon
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT if number else os.O_RDONLY), number)
    sys.stdin, sys.argv = open(0), argv  # noqa: SIM115
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    main()
