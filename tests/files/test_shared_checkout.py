"""A host and a container, each with its own HIVE_HOME, in one checkout."""

import json

from hived.core.device import keeping
from hived.govern.files import generated, projects
from tests.support.team import until


def test_one_daemon_keeps_the_files_and_the_other_takes_over_when_it_is_gone(team, laptop, monkeypatch):
    def stamps():
        return {file.name: file.stat().st_mtime_ns for file in folder.iterdir() if file.name != "keeper"}

    for module, name, value in [
        (keeping, "ANSWER_S", 1),
        (keeping, "ASK_S", 2),
        (projects, "RECHECK_S", 0.05),
        (generated, "RECHECK_S", 0.05),
    ]:
        monkeypatch.setattr(module, name, value)
    folder, container = laptop.checkout / ".hive", team.stranger("container")
    laptop.idle()
    container.checkout = laptop.checkout
    container.join(laptop.invite(listen="127.0.0.1:0")["token"])
    container.set_trust("git", "reset", "deny")
    until(lambda: "reset" in (folder / "trust.toml").read_text())
    (folder / "trust.toml").write_text((folder / "trust.toml").read_text().replace("reset", "push"))
    until(lambda: container.trust("git", "push") == "deny")
    laptop.idle(), container.idle()
    assert laptop.last("trust.changed").author == "laptop" and not container.status()["warnings"]
    before = stamps()
    for _ in range(2):  # it is asked, and answers
        asked = (folder / "keeper").stat().st_mtime_ns
        until(
            lambda asked=asked: (
                (folder / "keeper").stat().st_mtime_ns != asked and "?" not in (folder / "keeper").read_text()
            )
        )
    assert (
        stamps() == before and json.loads((folder / "status.json").read_text())["device"] == laptop.status()["device"]
    )

    laptop.down()
    container.set_trust("git", "rebase", "ask")
    until(lambda: "rebase" in (folder / "trust.toml").read_text())
    until(lambda: json.loads((folder / "status.json").read_text())["device"] == container.status()["device"])
    assert not container.status()["warnings"] and not laptop.status()["warnings"]
    assert "so it stays" in laptop.run("unlink").stdout and (folder / "workspace").exists()
