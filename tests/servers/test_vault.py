import json

import pytest

from hived.api.errors import HiveError
from hived.core.device.masking import masked
from hived.core.device.secrets import COMMAND_S
from tests.support.mcp import QUIRKY, Gateway, run_scripted, value
from tests.support.team import is_alive, until


def given(teammate):
    return value(teammate.call("v", "where"))["env"]["API_TOKEN"]


@pytest.fixture
def vault(laptop, tmp_path):
    """The laptop's server `v` takes API_TOKEN, and shows it."""
    laptop.add_server("v", QUIRKY | {"env": {"API_TOKEN": "${API_TOKEN}"}})
    laptop.run("mcp", "override", "v", "--unmasked")
    laptop.enable("v")
    (path := tmp_path / "vault").write_text("first-value\r\n")
    return path


def test_a_command_is_run_at_each_start_and_its_value_is_never_stored(laptop, vault):
    laptop.run("secret", "set", "API_TOKEN", "--command", f"cat {vault}")
    assert given(laptop) == "first-value" and laptop.server("v")["variables"] == {"API_TOKEN": "its command"}
    vault.write_text("second-value")
    assert given(laptop) == "first-value"
    laptop.run("secret", "refresh", "API_TOKEN")
    assert given(laptop) == "second-value"
    laptop.run("mcp", "override", "v", "--clear")
    assert given(laptop) == "${API_TOKEN}"
    laptop.down()
    assert not [path for path in laptop.home.rglob("*") if path.is_file() and b"d-value" in path.read_bytes()]


def test_the_teams_command_is_approved_once_and_rotated_by_one_command(team, laptop, desktop, vault):
    laptop.run("secret", "set", "API_TOKEN", "--team", "--command", f"cat {vault}")
    desktop.set_secret("API_TOKEN", "pasted-in")
    team.converged()
    desktop.run("mcp", "override", "v", "--unmasked")
    desktop.approve("server:v", yes=True)
    assert given(desktop) == "pasted-in" and "takes the place of the value" in desktop.approvals()[0]["detail"]
    desktop.approve("secret:API_TOKEN", yes=True)
    assert given(desktop) == "first-value" and desktop.json("secret", "list")[0]["team"]
    vault.write_text("second-value")
    laptop.run("secret", "refresh", "API_TOKEN")
    until(lambda: (given(laptop), given(desktop)) == ("second-value",) * 2)
    laptop.run("secret", "set", "API_TOKEN", "--team", "--command", "echo third-value")
    team.converged()
    assert given(desktop) == "second-value" and desktop.waiting() == ["secret:API_TOKEN"]
    laptop.run("secret", "unset", "API_TOKEN", "--team")
    until(lambda: desktop.secrets() == laptop.secrets() == [])
    assert "d-value" not in json.dumps([event.data for event in desktop.events()]).replace("third-value", "")


def test_a_command_that_holds_a_secret_or_comes_from_a_member_is_not_shared(team, laptop, desktop):
    laptop.set_secret("A", "hunter22")
    assert "holds a secret" in laptop.refused("secret", "set", "B", "--team", "--command", "echo hunter22", "--yes")
    assert "looks like a secret" in laptop.refused(
        "secret", "set", "B", "--team", "--command", "echo ghp_" + "a1B2" * 9
    )
    desktop.run("secret", "set", "B", "--team", "--command", "true")
    laptop.apply('servers = "admins"')
    team.converged()
    assert laptop.waiting() == [] and "admins" in desktop.refused("secret", "set", "B", "--team", "--command", "id")


def test_a_failing_or_hanging_command_is_named_and_delays_no_other_server(team, laptop, vault, quirky):
    laptop.run("secret", "set", "API_TOKEN", "--command", "echo locked >&2; exit 3")
    assert "`echo locked >&2; exit 3`, exited with 3: locked" in laptop.refused("mcp", "call", "v", "echo")
    laptop.run("secret", "set", "API_TOKEN", "--command", "true")
    assert "printed no usable value" in laptop.refused("mcp", "call", "v", "echo")
    laptop.run("secret", "set", "API_TOKEN", "--command", f"echo $$ > {vault}.pid; sleep 600")
    pid = int(until(lambda: (path := vault.with_suffix(".pid")).exists() and path.read_text()))
    assert "waits for the command that reads API_TOKEN" in laptop.server("v")["reason"]
    assert value(Gateway(laptop).call("q__echo", a=1)) == {"a": 1}
    team.advance(COMMAND_S)
    until(lambda: "did not finish" in laptop.server("v")["reason"])
    assert not is_alive(pid)


def test_a_secret_is_masked_wherever_it_came_from_and_comes_back(laptop):
    laptop.set_secret("OTHER", secret := 'pass"word/1')
    laptop.add_server("q", QUIRKY | {"env": {"NOTE": "${MY_TOKEN} in ${REGION}"}})
    laptop.run("mcp", "enable", "q", env=(env := laptop.env | {"MY_TOKEN": "from-the-shell", "REGION": "europe-1"}))
    gateway = Gateway(laptop, env=env)
    assert value(gateway.call("q__echo", a=[secret, "x?p=pass%22word%2F1"])) == {"a": ["${OTHER}", "x?p=${OTHER}"]}
    assert value(gateway.call("q__where"))["env"]["NOTE"] == "${MY_TOKEN} in europe-1"


def test_masking_reaches_errors_and_keys_and_spares_what_is_encoded():
    image = {"type": "image", "mimeType": "image/png", "data": "AAhunter22AA"}
    message = {"content": [image], "message": "\ud800hunter22", "data": {"hunter22": [2**70, "hunter22"]}}
    expected = {"content": [image], "message": "\ud800${A}", "data": {"${A}": [2**70, "${A}"]}}
    assert masked(message, {"hunter22": "A"}) == expected
    assert masked({"uri": "x", "data": "hunter22"}, {"hunter22": "A"})["data"] == "${A}"


def test_a_removal_lists_what_to_rotate_and_the_device_stops_the_teams_servers(team, laptop, desktop, vault):
    laptop.run("secret", "set", "DB", "--team", "--command", "true")
    team.converged()
    desktop.set_secret("API_TOKEN", "pasted-in")
    desktop.approve("server:v", yes=True)
    desktop.add_server("mine", QUIRKY, local=True)
    desktop.enable("mine")
    pid = value(desktop.call("v", "where"))["pid"]
    assert laptop.remove_member("desktop", yes=True)["rotate"] == ["API_TOKEN", "DB"]
    until(lambda: not is_alive(pid))
    with pytest.raises(HiveError, match="removed from the team"):
        desktop.call("v", "echo")
    assert desktop.status()["mcp"]["enabled"] == 1
    assert value(desktop.call("mine", "echo", {"a": 1})) == {"a": 1} and desktop.waiting() == []


def test_a_refresh_signs_no_command_that_was_not_approved(team, laptop, desktop):
    desktop.run("secret", "set", "B", "--team", "--command", "echo theirs")
    team.converged()
    assert "not approved" in laptop.refused("secret", "refresh", "B")
    laptop.run("secret", "set", "B", "--command", "echo mine")
    assert "this device reads" in laptop.run("secret", "refresh", "B").stdout
    assert laptop.last("secret.shared").author == "desktop"


def test_a_members_command_hides_no_admins(team, laptop, desktop):
    with team.partitioned():
        laptop.apply('servers = "admins"')
        laptop.run("secret", "set", "B", "--team", "--command", "echo admins")
        for number in range(4):
            desktop.run("secret", "set", "B", "--team", "--command", f"echo {number}")
    team.converged(), laptop.idle()
    assert [secret["command"] for secret in laptop.secrets()] == ["echo admins"]


def test_a_terminals_secret_stays_out_of_the_servers_log_and_its_last_words(laptop):
    laptop.add_server("s", {"command": ["sh", "-c", 'echo "bad $T" >&2; exit 1'], "env": {"T": "${MY_TOKEN}"}})
    said = laptop.run("mcp", "enable", "s", env=laptop.env | {"MY_TOKEN": "from-the-shell"}, code=None)
    logged = laptop.run("mcp", "logs", "s").stdout
    assert "bad ${MY_TOKEN}" in logged and "from-the-shell" not in logged + said.stdout + said.stderr


def test_a_question_to_the_client_is_masked(laptop):
    laptop.set_secret("A", "hunter22")
    run_scripted(laptop, "s", "def call(arguments): return ask('elicitation/create', message='hunt' + 'er22?')")
    (gateway := Gateway(laptop, capabilities={"elicitation": {}})).send("tools/call", name="s__echo")
    assert gateway.notice("elicitation/create")["message"] == "${A}?"


@pytest.mark.parametrize("command", ["approve", "setup"])
def test_a_newcomer_takes_the_teams_command_and_its_server_in_one_go(team, laptop, desktop, vault, command):
    laptop.run("secret", "set", "API_TOKEN", "--team", "--command", f"cat {vault}")
    team.converged()
    desktop.run("mcp", "override", "v", "--unmasked")
    desktop.run(command, "--yes")
    assert given(desktop) == "first-value" and desktop.waiting() == []


def test_a_missing_secret_that_the_team_shares_leads_to_its_approval(team, laptop, desktop, vault):
    laptop.run("secret", "set", "API_TOKEN", "--team", "--command", f"cat {vault}")
    team.converged()
    desktop.approve("server:v", yes=True)
    assert "`hive approve secret:API_TOKEN`" in desktop.server("v")["reason"]
