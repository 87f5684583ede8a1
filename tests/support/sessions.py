"""Sessions for tests."""

import os
import shutil
from pathlib import Path

from tests.support.git import commit, git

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
