import sys
from pathlib import Path

import psutil
import pytest

from hived.clients.manifests.entry import read_entry
from tests.support.git import git
from tests.support.mcp import HERE, QUIRKY, heard, text, value
from tests.support.sessions import start
from tests.support.team import until

PRYING = {"command": sys.executable, "args": ["-I", str(HERE / "prying.py")], "sandbox": True}


def can(teammate, tool, it):
    return not teammate.call("p", tool, {"it": str(it)}).get("isError")


def test_by_default_it_has_its_folder_and_nothing_else(srt, laptop, origin, registry, tmp_path):
    (key := Path.home() / ".ssh/id").parent.mkdir()
    key.write_text("private")
    variables = ["--env", "A-B=it's `id`", "--env", "API_TOKEN=hunter22"]
    laptop.run("mcp", "add", "p", *variables, "--", sys.executable, *PRYING["args"])
    laptop.run("mcp", "sandbox", "p")
    before = git(laptop.checkout, "status", "--porcelain", "--ignored")
    assert laptop.enable("p")["notes"] == [] and git(laptop.checkout, "status", "--porcelain", "--ignored") == before
    assert can(laptop, "write", "made") and (laptop.checkout / "made").exists() and can(laptop, "read", "README.md")
    assert value(laptop.call("p", "env", {"it": "A-B"})) == "it's `id`"
    assert not any(
        "hunter22" in " ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"])
    )
    forbidden = [
        ("read", key),
        ("read", laptop.folder.key),
        ("write", tmp_path / "outside"),
        ("write", ".git/hooks/pre-commit"),
        ("write", ".git/config"),
        ("write", ".hive/config.toml"),
        ("move", ".git"),
        ("get", f"{registry.url}/npm/notes"),
        ("dial", registry.url.rpartition(":")[2]),
        ("unix", laptop.folder.socket()),
    ]
    assert [attempt for attempt in forbidden if can(laptop, *attempt)] == []
    can(laptop, "write", Path.home() / ".bashrc")
    assert not (Path.home() / ".bashrc").exists()
    logs = laptop.run("mcp", "logs", "p").stdout
    assert f"refused a connection to {registry.url[7:]}" in logs and "SandboxDebug" not in logs
    assert f"Read-only file system: '{tmp_path / 'outside'}'" in logs and "finds the home folder empty" in logs


def test_it_gets_what_is_named_but_never_hives_own(srt, laptop, registry, tmp_path):
    (notes := Path.home() / "notes").mkdir()
    (notes / "a").write_text("a")
    laptop.add_server("p", PRYING)
    laptop.enable("p")
    words = ["mcp", "sandbox", "p", "--read", notes, "--write", tmp_path, "--host", registry.url[7:]]
    assert "+ also reads: ~/notes" in laptop.refused(*words)
    laptop.run(*words, "--yes")
    assert can(laptop, "read", notes / "a") and can(laptop, "write", tmp_path / "b")
    assert can(laptop, "get", f"{registry.url}/npm/notes") and not can(laptop, "read", laptop.folder.key)
    assert "hive's own" in laptop.json("mcp", "sandbox", "p", "--read", laptop.folder.path, "--yes")["notes"][0]


def test_a_link_that_it_makes_widens_nothing(srt, laptop):
    laptop.add_server("p", PRYING | {"sandbox": {"write": "out"}})
    laptop.enable("p")
    assert can(laptop, "link", Path.home())
    laptop.disable("p")
    assert "is a link to" in laptop.enable("p")["notes"][0]


def test_in_a_session_it_writes_the_clone_only(srt, laptop, origin):
    laptop.add_server("p", PRYING)
    laptop.enable("p")
    clone = start(laptop, "fix")
    laptop.run("-C", clone, "mcp", "call", "p", "write", '{"it": "made"}')
    laptop.run("-C", clone, "mcp", "call", "p", "write", f'{{"it": "{laptop.checkout}/made"}}', code=1)
    assert (clone / "made").exists()


@pytest.mark.processes
@pytest.mark.parametrize("ending", ["disable", "kill"])
def test_it_leaves_no_process(srt, laptop, ending):
    laptop.add_server("p", PRYING)
    laptop.enable("p")
    assert can(laptop, "fork", 600)
    started = psutil.Process(laptop.status()["pid"]).children(recursive=True)
    assert "sleep" in [process.name() for process in started]
    getattr(laptop, ending)(*(["p"] if ending == "disable" else []))
    laptop.status()
    until(lambda: not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in started))


def test_a_package_is_fetched_once_and_then_runs_without_its_registry(srt, laptop, registry, runner):
    laptop.add_server("notes", registry.entry(runner) | {"sandbox": True})
    laptop.enable("notes")
    assert text(laptop.call("notes", "which")) == "1.0.0 1.0.0"
    registry.publish("notes", "2.0.0", {"which": "Tells."})
    laptop.run("mcp", "upgrade", "notes", "--yes")
    registry.close()
    laptop.down()
    assert text(laptop.call("notes", "which")) == "2.0.0 1.0.0"
    laptop.remove_server("notes", yes=True)
    assert list(laptop.folder.sandboxes.iterdir()) == []


def test_narrowing_is_at_once_and_widening_waits_for_approval(team, laptop, desktop, quirky):
    def sandbox_there(*words):
        laptop.run("mcp", "sandbox", "q", *words, "--yes")
        team.converged()
        desktop.idle()
        return desktop.server("q")["sandbox"]["hosts"], desktop.waiting()

    desktop.approve("server:q", yes=True)
    assert sandbox_there("--host", "a.example", "--host", "B.example") == (["a.example", "b.example"], [])
    assert sandbox_there("--host", "a.example", "--host", "c.example") == (["a.example"], ["server:q"])
    assert "+ reaches: c.example" in desktop.approvals()[0]["detail"]
    assert sandbox_there("--host", "b.example") == ([], ["server:q"])
    assert sandbox_there("--off") == ([], ["server:q"])
    desktop.approve("server:q", yes=True)
    assert desktop.server("q")["sandbox"] is None


def test_without_srt_it_does_not_start_and_a_policy_can_require_it(laptop, tmp_path, monkeypatch):
    monkeypatch.setattr("hived.api.environment.Environment.which", lambda self, program: None)
    laptop.apply("require_sandbox = true")
    laptop.add_server("q", QUIRKY)
    assert "requires a sandbox" in laptop.enable("q")["notes"][0]
    assert "npm install -g @anthropic-ai/sandbox-runtime" in laptop.json("mcp", "sandbox", "q")["notes"][0]
    assert laptop.server("q")["status"] == "failed" and heard(laptop) == []


@pytest.mark.parametrize(
    ("sandbox", "cause"),
    [
        ({"hosts": ["https://example.com/"]}, "takes hosts"),
        ({"hosts": ["*"]}, "takes hosts"),
        ({"hosts": ["*.com"]}, "takes hosts"),
        ({"write": ["~/*"]}, "neither"),
        ({"writes": ["x"]}, "did you mean write"),
    ],
)
def test_a_sandbox_that_is_mistyped_is_refused(sandbox, cause):
    with pytest.raises(Exception, match=cause):
        read_entry("q", QUIRKY | {"sandbox": sandbox})


def test_the_file_shows_and_takes_a_sandbox(laptop):
    laptop.add_server("q", QUIRKY | {"cwd": "sub", "Sandbox": {"Host": "a.example"}})
    path = laptop.checkout / ".hive/mcp-servers.json"
    until(lambda: path.exists() and "a.example" in path.read_text())
    path.write_text(path.read_text().replace("a.example", "b.example"))
    until(lambda: laptop.server("q")["sandbox"]["hosts"] == ["b.example"])
    assert laptop.server("q")["cwd"] == "sub"


@pytest.mark.processes
def test_release_1_cannot_start_it_even_with_an_override(team, laptop, quirky, release1):
    old = team.stranger("old")
    release1.run(old, "join", laptop.invite(listen="127.0.0.1:0")["token"], "--as", "old")
    release1.run(old, "approve", "server:q", "--yes")
    release1.run(old, "mcp", "override", "q", "--", QUIRKY["command"], *QUIRKY["args"])
    laptop.run("mcp", "sandbox", "q")
    until(lambda: release1.json(old, "mcp", "show", "q")["status"] == "needs-approval")
    assert "upgrade-hive" in str(release1.json(old, "approve", "server:q", "--yes"))
    release1.run(old, "mcp", "call", "q", "echo", code=1)
    assert heard(old) == []


def test_a_merge_takes_no_sandbox_away(team, laptop, desktop):
    team.converged()
    with team.partitioned():
        laptop.run("mcp", "sandbox", "git", "--host", "a.example")
        for number in range(3):
            desktop.add_server("git", {"command": "uvx", "args": [f"mcp-server-git=={number}"]}, yes=True)
    team.converged()
    assert (desktop.server("git")["args"], desktop.server("git")["sandbox"]["hosts"]) == (
        ["mcp-server-git==2"],
        ["a.example"],
    )
    desktop.run("mcp", "sandbox", "git")
    assert not desktop.status()["conflicts"] and not desktop.server("git")["sandbox"]["hosts"]


@pytest.mark.parametrize(("outer", "inner"), [("~/a", "~/a/repo"), (".", "vendor")])
def test_to_drop_an_inner_folder_is_to_unguard_its_hooks(laptop, outer, inner):
    laptop.run("mcp", "sandbox", "git", "--write", outer, "--write", inner)
    assert "needs confirmation" in laptop.refused("mcp", "sandbox", "git", "--write", outer)
    laptop.run("mcp", "sandbox", "git", "--write", inner)


def test_an_admin_sees_the_proposal_that_a_sandbox_would_adopt(team, laptop, desktop):
    laptop.apply('servers = "admins"'), team.converged()
    desktop.add_server("theirs", {"command": "their-server"}), team.converged()
    assert "adopts the proposal of desktop: their-server" in laptop.refused("mcp", "sandbox", "theirs")


def test_in_a_worktree_session_it_writes_gits_objects_and_not_its_settings(srt, laptop, origin):
    laptop.configure('[[rules]]\nclone_strategy = "worktree"\nwindows = [{ name = "shell" }]')
    laptop.add_server("p", PRYING), laptop.enable("p")
    clone = Path(laptop.json("session", "new", "fix")["path"])
    common = Path(git(clone, "rev-parse", "--git-common-dir"))
    for name, code in (("objects/made", 0), ("config", 1)):
        laptop.run("-C", clone, "mcp", "call", "p", "write", f'{{"it": "{common / name}"}}', code=code)
