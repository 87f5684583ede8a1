import json
import os
import shutil
import socket
import threading
from pathlib import Path

import pytest

from tests.interop.model import Model

MODULES = Path(__file__).parent / "node_modules"
NODE = shutil.which("node")
CODEX_CONFIG = """
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
model_providers.scripted = {{ name = "scripted", base_url = "{url}/v1", wire_api = "responses", env_key = "DUMMY_KEY" }}
projects."{checkout}".trust_level = "trusted"
"""


@pytest.fixture(autouse=True)
def model(own_environment, tmp_path, monkeypatch):
    """The copies from npm take the stand-ins' place, and talk to a scripted model."""
    assert "eth" not in str(socket.if_nameindex()) and NODE, "run `make test-interop`"
    programs = {
        "claude": next(MODULES.glob("@anthropic-ai/claude-code-linux-*/claude")),
        "codex": next(path for path in MODULES.glob("@openai/codex-linux-*/vendor/**/codex") if path.is_file()),
        "node": NODE,
    }
    for name, path in programs.items():
        (tmp_path / "agents" / name).unlink(missing_ok=True)
        (tmp_path / "agents" / name).symlink_to(path)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{MODULES / '.bin'}")
    home, checkout = Path.home(), tmp_path / "laptop/checkout"
    with Model() as model:
        threading.Thread(target=model.serve_forever).start()
        trusted = {"hasCompletedOnboarding": True, "projects": {str(checkout): {"hasTrustDialogAccepted": True}}}
        (home / ".claude.json").write_text(json.dumps(trusted))
        (home / ".codex").mkdir()
        (home / ".codex/config.toml").write_text(CODEX_CONFIG.format(url=model.url, checkout=checkout))
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
        monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "dummy")
        monkeypatch.setenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
        monkeypatch.setenv("DUMMY_KEY", "dummy")
        yield model
        model.shutdown()
