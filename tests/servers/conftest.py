from contextlib import closing
from pathlib import Path

import pytest

from tests.support.registry import PackageRegistry
from tests.support.sandbox import PROGRAMS


@pytest.fixture
def registry(laptop):
    """The registry has `notes` 1.0.0, which needs `helper` 1.0.0. The team keeps no package of another registry."""
    laptop.remove_server("git", yes=True)
    with closing(PackageRegistry()) as registry:
        Path.home().joinpath(".npmrc").write_text(f"registry={registry.url}/npm\naudit=false\nupdate-notifier=false\n")
        registry.publish("helper", "1.0.0")
        registry.publish("notes", "1.0.0", {"which": "Tells.", "edit": "Edits.", "old": "Goes."})
        yield registry


@pytest.fixture(
    params=["uvx", pytest.param("npx", marks=pytest.mark.skipif("npx" not in PROGRAMS, reason="needs Node"))]
)
def runner(request):
    return request.param
