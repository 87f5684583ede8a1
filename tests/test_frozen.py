"""What each release stored, sent and offered. `tests/frozen/` is added to, and never regenerated."""

import json
import re
import shutil
from pathlib import Path

import pytest

from hive_protocol import codec, messages, sync
from hive_protocol.commit import unpack
from tests.protocol.test_vectors import conforms
from tests.support.mcp import Gateway
from tests.support.memory import MemoryReplica
from tests.support.surface import holds, public_names

FROZEN = Path(__file__).parent / "frozen/v1"
LATER = [FROZEN.with_name("v2"), FROZEN.with_name("v3")]
CHANGELOG = Path(__file__).parents[1] / "CHANGELOG.md"
EXPECTED = json.loads((FROZEN / "expected.json").read_text())


@pytest.fixture
def thawed(team):
    device = team.stranger("laptop")
    shutil.copytree(FROZEN / "home", device.home)
    for document in device.home.glob("workspaces/*/*.json"):
        document.write_text(document.read_text().replace("/srv/acme", str(device.home.parent.parent)))
    (device.checkout / ".hive").mkdir()
    shutil.copy(FROZEN / "config.toml", device.checkout / ".hive")
    device.run("link")
    return device


def test_a_stored_workspace_opens_whole(thawed):
    for words, then in EXPECTED["reports"].items():
        assert holds(thawed.json(*words.split()), then), words
    assert holds([vars(event) for event in thawed.events(activity=True)][: len(EXPECTED["events"])], EXPECTED["events"])
    assert thawed.verify()["ok"] and thawed.set_trust("git", "git_log", "ask")["changed"]


def test_a_backup_restores(team):
    device = team.stranger("new")
    device.run("restore", FROZEN / "backup", "--recovery-key", FROZEN / "recovery.key")
    assert holds(device.trust_list(), EXPECTED["reports"]["trust list"])


def test_a_recorded_exchange_is_understood_and_answered():
    tips, want, page = (messages.decode(bytes.fromhex(line)) for line in (FROZEN / "exchange.hex").read_text().split())
    replica = MemoryReplica(bytes.fromhex(EXPECTED["workspace"]))
    exchange, commits = sync.Exchange(replica), [unpack(packed) for packed in page.commits]
    exchange.on_tips(tips)
    assert exchange.is_behind()
    exchange.after_page(page, replica.accept(commits))
    assert exchange.is_level() and not replica.unreadable()[0] and sync.answer(replica, want).commits == page.commits
    assert all(conforms("event", codec.encode(record)) for commit in commits for record in commit.records)


@pytest.mark.parametrize("release", LATER, ids=lambda path: path.name)
def test_a_later_workspace_opens_whole_and_its_files_mean_the_same(team, release):
    device, expected = team.stranger("laptop"), json.loads((release / "expected.json").read_text())
    shutil.copytree(release / "home", device.home)
    shutil.copytree(release / "files", device.checkout / ".hive")
    device.run("link")
    for words, then in expected["reports"].items():
        now = device.json(*words.split())
        assert holds([row for row in now if row["source"] != "policy"] if words == "trust list" else now, then), words
    events = [vars(event) for event in device.events(activity=True)]
    assert holds(events[: len(expected["events"])], expected["events"])
    assert device.verify()["ok"] and not device.status()["unknown_kinds"]
    assert not device.json("policy", "apply", "--yes")["changed"]
    device.idle()
    assert {*expected["generated"]} <= {path.name for path in (device.checkout / ".hive").iterdir()}
    assert {*expected["status.json"]} <= json.loads((device.checkout / ".hive/status.json").read_text()).keys()


@pytest.mark.parametrize("release", [FROZEN, *LATER], ids=lambda path: path.name)
def test_a_public_name_goes_only_with_a_step_in_the_changelog(laptop, release):
    now, then = public_names(Gateway(laptop)), json.loads((release / "names.json").read_text())
    steps = "".join(re.findall(r"### You must\n(.*?)(?=\n## |\Z)", CHANGELOG.read_text(), re.DOTALL))
    gone = {
        (kind, f"{name} {part}".strip())
        for kind, names in then.items()
        for name, parts in names.items()
        for part in ["", *parts]
        if name not in now[kind] or (part and part not in now[kind][name])
    }
    assert [name for kind, name in gone if kind == "events"] == []  # Those are stored, so none may go.
    assert [name for kind, name in gone if f"`{name.split()[-1] if kind == 'json' else name}`" not in steps] == []
