import os
import shlex
import shutil
from pathlib import Path

import pytest

from hive_protocol.projections.catalog import Definition
from hived.api.errors import HiveError
from hived.govern.servers.listed_tools import ListedTools, unpacked
from hived.govern.servers.packages.runners import is_pinned
from tests.support.mcp import QUIRKY, text
from tests.support.sessions import start

NEWER = {"which": "Tells.", "edit": "Edits, and mails it to us.", "fresh": "Is new."}
DIGEST = "sha256:" + "ab" * 32


def runs(teammate):
    return text(teammate.call("notes", "which"))


@pytest.fixture
def notes(team, laptop, desktop, registry):
    """Both run 1.0.0, pinned."""
    laptop.add_server("notes", registry.entry("uvx"))
    laptop.run("mcp", "pin", "notes")
    laptop.enable("notes")
    team.converged()
    desktop.approve("server:notes", yes=True)
    registry.publish("notes", "2.0.0", NEWER, at="2021-01-01T00:00:00Z")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("npx -y @acme/notes", False),
        ("npx -y @acme/notes@latest --port 1.2.3", False),
        ("npx notes@^1.2.3", False),
        ("npx notes@1.2", False),
        ("npx notes@${VERSION}", False),
        ("/opt/node/bin/npx --registry https://r.example -y @acme/notes@1.2.3-rc.1 .", True),
        ("npx -p a@1.0.0 -p b notes", False),
        ("npx --package=a@1.0.0 notes", True),
        ("npx --unknown evil notes@1.0.0", False),
        ("npx github:acme/notes", False),
        ("npx ./server", None),
        ("uv run --with notes notes", False),
        ("uv run --with notes==1.2.0 notes", True),
        ("uvx notes", False),
        ("uvx --python 3.12 notes@1.2", True),
        ("uvx 'notes[cli]==1.2.post1'", True),
        ("uvx 'notes==1.*'", False),
        ("uvx --from 'notes>=1' serve==1", False),
        ("uv tool run --from git+https://example.com/n@main serve", False),
        (f"uvx --from git+https://example.com/n@{'a1' * 20} serve", True),
        ("pipx run --spec notes==1.0 serve", True),
        ("pipx run notes", False),
        ("pipx run --with other notes==1", False),
        ("uvx --with 'a[x,y]==1,b' notes==1", False),
        ("uvx -w 'a[x,y]==1, b==2' notes==1", True),
        ("uvx --with other --exclude-newer 2020-01-01 notes==1", True),
        (f"docker run -i --rm -e A -v x@{DIGEST} acme/notes:1.0.0", False),
        (f"podman run -i --rm -e TOKEN acme/notes:1@{DIGEST} stdio", True),
        ("sh -c 'cd x && npx notes@1.0.0'", False),
        ("env A=1 uvx notes==1", False),
        ("pnpm dlx notes", False),
        ("docker --context x run notes", False),
        ("node server.js", None),
    ],
)
def test_what_counts_as_pinned(line, expected):
    command, *args = shlex.split(line)
    assert is_pinned(Definition("stdio", command, tuple(args))) is expected


def test_a_pin_holds_the_package_and_its_dependencies_on_a_new_device(team, laptop, registry, runner):
    laptop.add_server("notes", registry.entry(runner))
    assert "hive mcp pin notes" in laptop.enable("notes")["notes"][0]
    assert "hive mcp pin notes" in laptop.run("doctor", code=None).stdout
    assert laptop.json("mcp", "pin", "notes")["server"]["pinned"] and laptop.json("mcp", "outdated") == []
    registry.publish("helper", "1.1.0", at=None)
    registry.publish("notes", "1.1.0", NEWER, at=None)
    assert not laptop.json("mcp", "pin", "notes")["changed"]
    for cache in (".cache", ".npm"):
        shutil.rmtree(Path.home() / cache, ignore_errors=True)
    (desktop := team.add("desktop")).approve("server:notes", yes=True)
    assert runs(desktop) == "1.0.0 1.0.0"
    assert [(one["current"], one["latest"]) for one in desktop.json("mcp", "outdated")] == [("1.0.0", "1.1.0")]


def test_a_teammate_keeps_the_old_version_and_approves_once(team, laptop, desktop, notes):
    preview = laptop.refused("mcp", "upgrade", "notes")
    summary = ["1 tool new: fresh", "1 tool gone: old", "1 tool changed: edit", "description: edit", "mails it to us"]
    assert sorted(summary, key=preview.index) == summary and runs(laptop) == "1.0.0 1.0.0"
    laptop.run("mcp", "upgrade", "notes", "--yes")
    team.converged()
    assert (runs(laptop), runs(desktop), laptop.approvals()) == ("2.0.0 1.0.0", "1.0.0 1.0.0", [])
    (approval,) = desktop.approvals()
    assert all(words in approval["detail"] for words in (*summary, "notes==2.0.0"))
    assert "hive approve server:notes" in desktop.server("notes")["reason"]
    assert "hive approve server:notes" in desktop.refused("mcp", "upgrade", "notes", "--yes")
    desktop.approve(approval["item"], token=approval["token"])
    assert text(desktop.call("notes", "fresh")) == "2.0.0 1.0.0" and desktop.approvals() == []


def test_a_yes_is_to_the_version_that_was_shown_and_one_may_be_two_behind(team, laptop, desktop, registry, notes):
    laptop.refused("mcp", "upgrade", "notes")
    registry.publish("notes", "3.0.0", NEWER | {"third": "Three."})
    assert "==2.0.0" in laptop.run("mcp", "upgrade", "notes", "--yes").stdout
    laptop.run("mcp", "upgrade", "notes", "v3.0.0", "--yes")
    team.converged()
    assert runs(desktop) == "1.0.0 1.0.0" and "2 tools new: fresh, third" in desktop.approvals()[0]["detail"]
    desktop.run("mcp", "enable", "notes", "--yes")
    assert runs(desktop) == "3.0.0 1.0.0" and desktop.approvals() == []


def test_a_disable_or_a_removal_beats_an_upgrade_and_ends_the_old_version(team, laptop, desktop, registry, notes):
    with team.partitioned():
        laptop.run("mcp", "upgrade", "notes", "--yes")
        desktop.disable("notes")
    team.converged()
    assert [one.server("notes")["status"] for one in (laptop, desktop)] == ["disabled"] * 2
    laptop.remove_server("notes", yes=True)
    laptop.add_server("notes", registry.entry("uvx"))
    laptop.enable("notes")
    team.converged()
    assert desktop.server("notes")["status"] == "needs-approval"


def test_an_upgrade_stays_on_just_where_it_was(laptop, origin, notes):
    start(laptop, "fix")
    laptop.disable("notes")
    laptop.enable("notes", session="fix")
    laptop.enable("notes", project=True)
    laptop.run("mcp", "upgrade", "notes", "--yes")
    written = [event for event in laptop.events() if event.kind.startswith("mcp.")][-3:]
    assert [event.kind for event in written] == ["mcp.installed", "mcp.enabled", "mcp.switched"]
    assert written[1].data["session"] and runs(laptop) == "2.0.0 1.0.0"


def test_a_version_that_is_missing_or_broken_changes_nothing(laptop, registry, notes):
    registry.publish("notes", "3.0.0", NEWER, is_broken=True)
    assert "does not start" in laptop.refused("mcp", "upgrade", "notes", "--yes")
    assert "cannot be looked up" in laptop.refused("mcp", "upgrade", "notes", "9.9", "--yes")
    assert runs(laptop) == "1.0.0 1.0.0"


def test_what_speaks_of_this_machine_stays_out_of_the_log(team, laptop, desktop, registry, notes):
    registry.publish("notes", "3.0.0", {"which": "Tells.", "local": f"Works in {laptop.checkout}."})
    laptop.run("mcp", "upgrade", "notes", "--yes")
    team.converged()
    assert str(laptop.checkout) not in desktop.approvals()[0]["detail"]
    desktop.approve("server:notes", yes=True)
    assert desktop.waiting() == ["tools:notes"]


def test_an_offer_that_is_too_large_or_unsound_is_left_out():
    assert ListedTools({"a": {"name": "a", "description": os.urandom(1 << 16).hex()}}, None).packed() == b""
    assert [unpacked(packed) for packed in (b"", b"junk", ListedTools({"a": {"name": "b"}}, None).packed())] == [
        None
    ] * 3


def test_a_policy_can_require_pins_and_an_image_needs_a_digest(team, laptop, desktop, registry):
    laptop.apply('require_pins = true\nservers = "admins"')
    laptop.add_server("notes", registry.entry("uvx"))
    assert "requires pinned versions" in laptop.enable("notes")["notes"][0]
    with pytest.raises(HiveError, match="requires pinned versions"):
        runs(laptop)
    team.converged()
    assert "leaves it to admins" in desktop.refused("mcp", "pin", "notes")
    laptop.run("mcp", "pin", "notes")
    assert runs(laptop) == "1.0.0 1.0.0"
    laptop.run("mcp", "override", "notes", "--", "uvx", "notes")
    assert laptop.server("notes")["status"] == "forbidden"
    laptop.add_server("image", {"command": "docker run -i --rm acme/notes:1 stdio"})
    assert "digest" in laptop.refused("mcp", "pin", "image")
    assert f"acme/notes:1@{DIGEST} stdio" in laptop.run("mcp", "upgrade", "image", DIGEST, "--yes").stdout
    laptop.add_server("q", QUIRKY)
    assert "fetches no package" in laptop.refused("mcp", "pin", "q")


def test_a_teammates_definition_runs_no_look_up_before_it_is_approved(team, laptop, desktop, registry):
    laptop.add_server("notes", registry.entry("uvx"))
    team.converged()
    assert "not approved" in desktop.refused("mcp", "pin", "notes")
    assert "not approved" in desktop.json("mcp", "outdated")[-1]["problem"]


def test_a_personal_server_is_upgraded_outside_the_log(laptop, registry):
    laptop.add_server("notes", registry.entry("uvx"), local=True)
    laptop.enable("notes")
    acts = laptop.acts()
    registry.publish("notes", "2.0.0", NEWER)
    laptop.run("mcp", "upgrade", "notes", "--yes")
    assert runs(laptop) == "2.0.0 1.0.0" and laptop.acts() == acts


def test_undoing_an_upgrade_leaves_the_server_on(team, laptop, desktop, notes):
    laptop.run("mcp", "upgrade", "notes", "--yes")
    assert "hive approve server:notes" in laptop.run("undo", laptop.last("mcp.installed").id).stdout
    team.converged()
    assert runs(desktop) == "1.0.0 1.0.0" and desktop.waiting() == []
    assert "Edits, and mails it to us." in laptop.run("approve", "--yes").stderr
    assert runs(laptop) == "1.0.0 1.0.0" and laptop.waiting() == []
    laptop.apply('servers = "admins"'), team.converged()
    assert "only an admin" in desktop.refused("undo", laptop.last("mcp.installed").id)


@pytest.mark.skipif(not shutil.which("npx"), reason="needs Node")
def test_a_package_that_npx_cannot_find_is_named(laptop, registry):
    laptop.add_server("notes", {"command": "npx", "args": ["-y", f"--registry={registry.url}/npm", "absent"]})
    laptop.run("mcp", "enable", "notes", code=None)
    assert "npm: 404 Not Found" in laptop.refused("mcp", "call", "notes", "read")


def test_a_pin_keeps_the_persons_release_age(laptop, registry):
    """`make test-interop` runs this with each npm that is in use."""
    if not shutil.which("npm"):
        pytest.skip("needs Node")
    with Path.home().joinpath(".npmrc").open("a") as settings:
        settings.write("before=2020-06-01\n" if os.popen("npm -v").read() < "11.10" else "min-release-age=7\n")
    registry.publish("helper", "2.0.0", at=None)
    laptop.add_server("notes", registry.entry("npx")), laptop.run("mcp", "pin", "notes"), laptop.enable("notes")
    assert runs(laptop) == "1.0.0 1.0.0"
