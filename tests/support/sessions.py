"""Sessions for tests."""

import json
import os
import shutil
from pathlib import Path

from tests.support.git import commit, git, write

SHELL_ONLY = '[[rules]]\nwindows = [{ name = "shell" }]\n'


def start(teammate, name, **options):
    return Path(teammate.new_session(name, **options)["path"])


def push(checkout, files, message="Move on"):
    """Someone else lands something."""
    git(checkout, "pull", "--ff-only", "origin", "main")
    commit(checkout, files, message)
    git(checkout, "push", "origin", "main")


def subjects(repository, branch="main"):
    return git(repository, "log", "--format=%s", branch).splitlines()


def add_submodule(checkout, origin):
    git(checkout, "config", "--global", "protocol.file.allow", "always")
    git(origin.parent, "clone", "--bare", origin, "library.git")
    git(checkout, "submodule", "add", origin.parent / "library.git", "vendor")
    git(checkout, "commit", "-m", "Add the library")
    git(checkout, "push", "origin", "main")


def wrap(program, script):
    """Put a script before the real program, which it calls as $REAL."""
    real, wrapper = shutil.which(program), Path(os.environ["PATH"].partition(":")[0], program)
    wrapper.write_text(f'#!/bin/sh\nREAL={real}\n{script}\nexec $REAL "$@"\n')
    wrapper.chmod(0o755)


def land(teammate, *words, code=0):
    ran = teammate.run("session", "land", *words, "--yes", "--json", code=code)
    return ran.stderr if code else json.loads(ran.stdout)


def script(path, text):
    write(path.parent, {path.name: f"#!/bin/sh\n{text}\n"})
    path.chmod(0o755)


def files_on(repository, branch="main"):
    return git(repository, "ls-tree", "-r", "--name-only", branch).splitlines()
