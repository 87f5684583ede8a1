"""Repositories for tests."""

import subprocess

GIT_CONFIG = "[user]\nname = test\nemail = test@example.com\n[init]\ndefaultBranch = main\n"


def git(folder, *words):
    return subprocess.run(["git", "-C", folder, *words], check=True, capture_output=True, text=True).stdout.strip()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def commit(folder, files, message="Change some files"):
    write(folder, files)
    git(folder, "add", "--", *files)
    git(folder, "commit", "-m", message)
