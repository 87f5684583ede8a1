import json

import pytest

from tests.support.agents import diary, do
from tests.support.mcp import Gateway, text
from tests.support.team import is_alive, until

PROFILES = """
[agents.profiles.coder]
brief = "You write code."
spawn.targets.reviewer = { max_depth = 2 }

[agents.profiles.reviewer]
read_only = true

[agents.profiles.parrot]
command = "cat"

[spawn]
targets = { coder = {}, parrot = {}, ghost = {}, reviewer = { max_depth = 0 }, self = {} }
"""


def ask(teammate, target, *words):
    return teammate.json("spawn", "--target", target, *words)


@pytest.mark.processes
def test_a_conversation_outlives_the_daemon(laptop):
    laptop.configure(PROFILES)
    first = ask(laptop, "coder", "Hello")
    laptop.kill()
    assert ask(laptop, "coder", "--conversation", first["session"], "Again") == first | {"reply": "Heard: Again"}
    assert [(start["thread"], start["brief"]) for start in diary("start")] == [
        (diary("start")[0]["thread"], "You write code.")
    ] * 2
    assert "Hello" not in laptop.run("log", "--all", "--json").stdout
    assert (
        "Polly" in ask(laptop, "parrot", "--conversation", ask(laptop, "parrot", "Polly")["session"], "Who?")["reply"]
    )


def test_each_refusal_has_its_own_words(laptop):
    assert "no targets are configured" in laptop.refused("spawn", "--target", "coder", "Hi")
    laptop.configure(PROFILES)
    key = ask(laptop, "parrot", "Hi")["session"]
    for words, cause in [
        (["Hi"], "a target is required"),
        (["--target", "other", "Hi"], "not in the configured targets"),
        (["--target", "reviewer", "Hi"], "depth limit is reached"),
        (["--target", "ghost", "Hi"], "unknown agent"),
        (["--target", "coder", "--conversation", "nope", "Hi"], "was not found"),
        (["--target", "coder", "--conversation", key, "Hi"], "belongs to parrot"),
        (["--target", "coder"], "no message"),
    ]:
        assert cause in laptop.refused("spawn", *words)
    assert len({event.data["reason"] for event in laptop.events(kinds=["agent.refused"])}) == 8
    assert "someone else started" in text(Gateway(laptop).call("spawn", target="parrot", session=key, message="Hi"))


def test_a_profiles_policy_is_merged_over_the_base_and_depth_goes_by_credential(laptop):
    laptop.configure(PROFILES)
    nested = ["call", "spawn", {"target": "reviewer", "message": do(["call", "spawn", {"info": True}])}]
    ask(laptop, "coder", do(["call", "spawn", {"target": "SELF", "message": "Hi"}], nested))
    refusal, info, _ = diary("result")
    assert "at depth 1, and max_depth for coder is 1" in refusal
    assert (json.loads(info)["agent"], json.loads(info)["depth"]) == ("reviewer", 2)


def test_a_cancelled_or_overdue_turn_ends_its_process(laptop):
    laptop.configure(PROFILES)
    gateway = Gateway(laptop)
    id = gateway.send("tools/call", name="spawn", arguments={"target": "coder", "message": do(["await", "never"])})
    (started,) = until(lambda: diary("start"))
    gateway.post(method="notifications/cancelled", params={"requestId": id})
    until(lambda: not is_alive(started["pid"]))
    laptop.configure(PROFILES + "timeout_s = 1")
    assert "did not reply in 1 s" in laptop.run("spawn", "--target", "coder", do(["await", "never"]), code=1).stderr
    assert not is_alive(diary("start")[-1]["pid"])
