"""Teammates for tests, each with its own HIVE_HOME, checkout and daemon."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from hived import client
from hived.api.policy import ApplyPolicy
from hived.base.paths import Home
from hived.client.channel import Channel
from hived.client.front import CommandClient
from hived.core.core import Core
from tests.support.forking import run_forked

BIN = Path(sys.executable).parent
GIT = {"command": "uvx", "args": ["mcp-server-git"]}
MEASURED = {"session.edited", "agent.changed", "agent.refused"}
"""What a daemon may record at any moment."""


def until(condition, timeout_s=30):
    """Wait for a condition, and return its value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(0.02)
    return value


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _is_read_at_start(variable):
    return variable[0].startswith(("PYTHON", "LC_", "LANG", "TZ")) and variable != ("LANG", "C.UTF-8")


class Teammate:
    """Acts as its `Hive` client, and can also run the command line."""

    def __init__(self, root, name, inside, forks):
        self._inside = inside
        self._forks = forks
        self.name = name
        self.home = root / name / "home"
        self.checkout = root / name / "checkout"
        self.checkout.mkdir(parents=True)
        self.env = os.environ | {"HIVE_HOME": str(self.home)}
        self._hive = None
        self._started = []

    def __getattr__(self, method):
        self._hive = self._hive or CommandClient.open(self.checkout, self.home)
        return getattr(self._hive, method)

    @property
    def folder(self):
        (folder,) = Home(self.home).workspaces()
        return folder

    def _ensure_daemons(self):
        for folder in Home(self.home).workspaces() if self._inside else ():
            self._inside.ensure(folder)

    def start(self, *words, **options):
        """Begin `hive WORDS`."""
        self._ensure_daemons()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": self.checkout, "env": self.env, "text": True} | pipes | options
        self._started.append(subprocess.Popen([BIN / "hive", *map(str, words)], **options))
        return self._started[-1]

    def run(self, *words, code=0, input="", **options):
        cwd, env = options.get("cwd", self.checkout), options.get("env", self.env)
        # The interpreter reads some variables as it starts, so those need a new one.
        if self._forks and options.keys() <= {"cwd", "env"} and not any(map(_is_read_at_start, env.items())):
            self._ensure_daemons()
            exit_code, stdout, stderr = run_forked(
                list(map(str, [BIN / "hive", *words])), cwd, env, input, self._inside and self._inside.ensure
            )
        else:
            stdout, stderr = (process := self.start(*words, **options)).communicate(input, timeout=90)
            exit_code = process.returncode
        assert code in (exit_code, None), stdout + stderr
        assert "Traceback" not in stderr
        return subprocess.CompletedProcess(words, exit_code, stdout, stderr)

    def json(self, *words, **options):
        return json.loads(self.run(*words, "--json", **options).stdout)

    def refused(self, *words, **options):
        """Run a command that must fail with a hint and change nothing. Returns what it said."""
        before = self.status()
        said = self.run(*words, code=1, **options).stderr
        assert "error: " in said and "hint: " in said
        if self.status()["digest"] != before["digest"]:
            assert {event.kind for event in list(self.events())[before["events"] :]} <= MEASURED
        return said

    def join(self, token, **options):
        return client.join(token, self.checkout, device_name=self.name, home=self.home, **options)

    def acts(self):
        """The ids of its events, but for those that a daemon writes in its own time."""
        return [event.id for event in self.events() if event.kind not in MEASURED]

    def last(self, kind):
        return list(self.events(kinds=[kind]))[-1]

    def waiting(self):
        return [approval["item"] for approval in self.approvals()]

    def configure(self, text):
        """Write config.toml, and approve it."""
        (self.checkout / ".hive/config.toml").write_text(text)
        if "config" in self.waiting():
            self.approve("config", yes=True)

    def apply(self, text):
        """Put a policy in force."""
        return self.do(ApplyPolicy(content=textwrap.dedent(text).encode(), source="policy.toml", yes=True))

    def warns(self, words):
        return any(words in warning for warning in self.status()["warnings"])

    def inside(self, work):
        """Await `work(core)` in its daemon."""
        return self._inside.run(self.folder, work)

    def idle(self):
        """Wait until its reactors have dealt with all that has happened."""
        self.inside(Core.idle)

    def kill(self):
        assert not self._inside, "mark this test with `pytest.mark.processes`"
        pid = self.status()["pid"]
        os.kill(pid, signal.SIGKILL)
        until(lambda: not is_alive(pid) and not self.folder.is_served())
        self._hive = self._hive.close()  # its connection may not have noticed yet

    def stop(self):
        for process in self._started:
            process.kill()
            process.wait()
        for folder in Home(self.home).workspaces():
            channel = Channel(folder, None)
            channel.stop_daemon()
            channel.close()
        if self._hive:
            self._hive.close()


class Team:
    def __init__(self, root, inside=None, forks=False):
        """With `forks`, commands skip the interpreter's start, which a benchmark must count."""
        self._inside = inside
        self._forks = forks
        self.root = root
        self.everyone = []
        self.members = []

    def __call__(self, *names):
        """The first founds the workspace and listens; the others join it."""
        founder = self.stranger(names[0])
        self.recovery_key = client.init(founder.checkout, name="acme", device_name=names[0], home=founder.home)[
            "recovery_key"
        ]
        self.members.append(founder)
        for name in names[1:]:
            self.add(name)
        return list(self.members)

    def advance(self, seconds):
        self._inside.advance(seconds)

    def stranger(self, name):
        self.everyone.append(Teammate(self.root, name, self._inside, self._forks))
        return self.everyone[-1]

    def add(self, name, role="member", by=None, **options):
        newcomer = self.stranger(name)
        token = by.invite(role=role) if by else self.members[0].invite(listen="127.0.0.1:0", role=role)
        newcomer.join(token["token"], **options)
        self.members.append(newcomer)
        return newcomer

    def converged(self, *members):
        def agree():
            for member in members or self.members:
                member.sync()
            states = [member.status() for member in members or self.members]
            return len({(status["digest"], *status["heads"]) for status in states}) == 1

        until(agree)

    @contextmanager
    def partitioned(self):
        """Nobody listens, so everyone is alone."""
        self.converged()
        listening = [(member, member.status()["listen"]) for member in self.members]
        for member, address in listening:
            if address:
                member.listen("off")
        until(lambda: not any(peer["connected"] for member in self.members for peer in member.peers()))
        yield
        for member, address in listening:
            if address:
                member.listen(address)
                for other in self.members:
                    if other is not member:
                        with suppress(client.HiveError):
                            other.add_peer(address)

    def stop(self):
        for teammate in self.everyone:
            teammate.stop()
