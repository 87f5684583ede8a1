"""Moving the files that will not land out of a clone for a while. The folder that holds them is its own journal."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path


def folder_for(clone: Path) -> Path:
    return clone.with_name(f"{clone.name}.aside")


def take(clone: Path, names: Iterable[str]) -> None:
    for name in names:
        if os.path.lexists(clone / name):
            (target := folder_for(clone) / name).parent.mkdir(mode=0o755, parents=True, exist_ok=True)
            (clone / name).rename(target)


def put_back(clone: Path) -> None:
    """Whatever has taken a file's place meanwhile is a check's, or as committed, and gives way."""
    if folder_for(clone).exists():
        _merge(folder_for(clone), clone)


def _merge(source: Path, target: Path) -> None:
    if _is_folder(source) and _is_folder(target):
        for child in list(source.iterdir()):
            _merge(child, target / child.name)
        source.rmdir()
        return
    shutil.rmtree(target) if _is_folder(target) else target.unlink(missing_ok=True)
    source.rename(target)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
