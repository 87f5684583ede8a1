import pytest

from tests.support.mcp import QUIRKY, Gateway, heard, value
from tests.support.team import is_alive, until

pytestmark = pytest.mark.usefixtures("quirky")


def test_a_teammates_server_runs_nothing_until_approved_here(team, laptop, desktop):
    assert desktop.server("q")["status"] == "needs-approval"
    assert "hive approve server:q" in desktop.refused("mcp", "call", "q", "echo")
    assert "quirky.py" in desktop.refused("approve", "server:q") and heard(desktop) == []
    desktop.run("approve", "server:q", "--yes")
    assert value(desktop.call("q", "where"))["cwd"] == str(desktop.checkout)
    laptop.add_server("q", QUIRKY | {"env": {"API_KEY": "${API_KEY}"}}, yes=True)
    laptop.enable("q")
    team.converged()
    (approval,) = desktop.approvals()
    assert "+ " in approval["detail"] and approval["missing_secrets"] == ["API_KEY"]
    assert "API_KEY is not set" in desktop.approve("server:q", yes=True)["notes"][0]
    desktop.set_secret("API_KEY", "mine")
    assert value(desktop.call("q", "where"))["env"]["API_KEY"] == "mine"


def test_callers_in_one_folder_share_a_process_with_a_minimal_environment(laptop):
    first, second = value(Gateway(laptop).call("q__where")), value(laptop.call("q", "where"))
    assert first["pid"] == second["pid"] and "PATH" in first["env"] and "HIVE_HOME" not in first["env"]


@pytest.mark.processes
@pytest.mark.parametrize("ending", ["disable", "down", "kill"])
def test_no_child_or_grandchild_is_left(laptop, ending):
    pids = [value(laptop.call("q", "where"))["pid"], value(laptop.call("q", "fork"))]
    getattr(laptop, ending)(*(["q"] if ending == "disable" else []))
    laptop.status()
    assert not any(map(is_alive, pids))


def test_a_crashed_server_is_started_again_and_its_last_words_kept(laptop):
    laptop.call("q", "fork")  # the grandchild holds its stdout
    assert "out of cheese" in laptop.refused("mcp", "call", "q", "crash")
    assert value(laptop.call("q", "echo", {"a": 1})) == {"a": 1}
    logs = laptop.run("mcp", "logs", "q").stdout
    assert "warming up" in logs and "Welcome to quirky!" in logs


def test_a_broken_or_stuck_server_is_named_and_holds_up_no_other(laptop):
    assert laptop.status()["mcp"]["health"] == "ok"
    laptop.add_server("gone", {"command": "no-such-program"})
    laptop.add_server("slow", QUIRKY | {"timeout_s": 1})
    assert "no-such-program was not found" in laptop.run("mcp", "enable", "gone").stdout
    laptop.enable("slow")
    gateway = Gateway(laptop)
    gateway.send("tools/call", name="q__hang")
    assert value(gateway.call("slow__echo", a=1)) == {"a": 1}
    assert "did not answer in 1 s" in laptop.run("mcp", "call", "slow", "hang", code=1).stderr
    assert laptop.status()["mcp"]["health"] == "degraded"
    laptop.disable("q"), laptop.disable("slow")
    assert laptop.status()["mcp"]["health"] == "down"


def test_only_autoload_servers_start_with_the_daemon(laptop):
    laptop.add_server("eager", QUIRKY | {"autoload": True})
    laptop.enable("eager")
    laptop.down()
    until(lambda: laptop.server("eager")["status"] == "connected")
    assert laptop.server("q")["status"] == "idle"


def test_local_servers_disables_and_overrides_stay_out_of_the_log(laptop):
    before = laptop.status()["digest"]
    laptop.run("mcp", "add", "mine", "--local", "--", QUIRKY["command"], *QUIRKY["args"])
    laptop.run("mcp", "enable", "mine")
    assert value(laptop.call("mine", "echo", {"a": 1})) == {"a": 1}
    laptop.run("mcp", "override", "q", "--env", "COLOUR=red")
    assert value(laptop.call("q", "where"))["env"]["COLOUR"] == "red"
    laptop.run("mcp", "disable", "q", "--local")
    assert laptop.server("q")["status"] == "disabled" and laptop.status()["digest"] == before
    assert "mine" not in laptop.run("log", "--all").stdout
