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
        "copilot": next(MODULES.glob("@github/copilot-linux-*/copilot")),
        "opencode": min(MODULES.glob("opencode-linux-*/bin/opencode")),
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
        configure_others(home, model.url, monkeypatch)
        yield model
        model.shutdown()


def configure_others(home, url, monkeypatch):
    files = {
        ".gemini/settings.json": {
            "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
            "model": {"name": "gemini-2.5-flash"},
        },
        ".config/opencode/opencode.json": {
            "provider": {"anthropic": {"options": {"baseURL": f"{url}/v1", "apiKey": "dummy"}}},
            "model": "anthropic/claude-sonnet-4-5",
        },
    }
    for name, settings in files.items():
        (home / name).parent.mkdir(parents=True)
        (home / name).write_text(json.dumps(settings))
    variables = {
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_API_KEY": "dummy",
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_TYPE": "anthropic",
        "COPILOT_PROVIDER_BASE_URL": url,
        "COPILOT_MODEL": "claude-sonnet-4-5",
        "COPILOT_PROVIDER_API_KEY": "a-key-that-is-long-enough-to-appear-nowhere",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "npm_config_fetch_retries": "0",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
