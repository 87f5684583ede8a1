"""`hive setup`, `unlink` and `leave`. Setup only gives commands that a person could give one by one."""

import shutil
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stdout, suppress
from pathlib import Path

import click

from hived.api.clients import Discovered, DiscoverServers, ImportServers, PrepareToLeave, SetUpMachine, UnlinkProject
from hived.api.command import Outcome
from hived.api.errors import HiveError
from hived.api.policy import ApplyPolicy
from hived.api.status import RunDoctor
from hived.api.team import SetMailbox
from hived.base.wording import bulleted
from hived.cli.approvals import approve_one, each_waiting
from hived.cli.gateway import connect_one, show_connection
from hived.cli.options import ask_for_values, confirmed, json_option, reporting, workspace, yes_option
from hived.cli.output import emit, note, say, say_block, warn
from hived.cli.policy import trial_phrase
from hived.cli.servers import show_installation
from hived.client.front import CommandClient

_MANAGED = "Install these below /etc on each machine. They block the agents of a user who has not joined."
_FOLDER = click.Path(file_okay=False, resolve_path=True)


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Take each step without asking. Secrets are not asked for.")
@click.option("--except", "excepted", type=_FOLDER, multiple=True, metavar="DIR", help="Exempt a private folder.")
@click.option("--include", "included", type=_FOLDER, multiple=True, metavar="DIR", help="Guard it again.")
@click.option("--managed", type=_FOLDER, metavar="DIR", help="Only write the system's settings, with DIR as /etc.")
@json_option
def setup(yes: bool, excepted: tuple[str, ...], included: tuple[str, ...], managed: str | None, as_json: bool) -> None:
    """Guard every agent on this machine, import your servers, and approve the team's."""
    if managed:
        from hived.client.hooking import write_managed

        files = write_managed(Path(managed))
        if as_json:
            emit({"files": files})
        else:
            say_block("\n".join([*files, _MANAGED]))
        return
    hive = workspace()
    with talking(aside=as_json):
        if excepted or included:
            hive.do(SetUpMachine(excepted=excepted, included=included))
            say(f"Exempt: {', '.join(hive.guard()['exceptions']) or 'no folder'}.")
            note(
                ["the team sees only how many, and repositories that a member has linked stay guarded"]
                if excepted
                else []
            )
        if yes or not (excepted or included):
            if not yes and not sys.stdin.isatty():
                raise HiveError("setup asks before each step, and this is not a terminal", "add --yes to take them all")
            set_up_device(hive, yes=yes)
    if as_json:
        emit(hive.guard())


def talking(*, aside: bool) -> AbstractContextManager[object]:
    """With `--json`, all else that a command says goes to stderr."""
    return redirect_stdout(sys.stderr) if aside else nullcontext()


def set_up_team(hive: CommandClient, *, yes: bool) -> list[str]:
    """The founder's further steps. Returns those that are left to the person."""
    from hived.client import policy_file

    steps = []
    if yes or click.confirm("Sync through this checkout's remote, in encrypted refs of hive's own?", True, err=True):
        try:
            hive.do(SetMailbox())
            say("The team syncs through this checkout's remote.")
        except HiveError as error:
            steps.append(
                f"The team has no mailbox yet, as {error.message}. Run `hive peers mailbox URL` with a repository that "
                "all can push to, or `hive invite --listen HOST:PORT`."
            )
    path = policy_file.find_policy()
    content = policy_file.read_policy(path if path.exists() else policy_file.write_starter())
    try:
        confirmed(lambda yes: hive.do(ApplyPolicy(content=content, source=str(path), yes=yes)), yes)
        say(f"The policy in {path} is in force.")
    except HiveError as error:
        steps.append(f"No policy is in force yet: {error.message}. Edit {path}, and run `hive policy apply`.")
    return [*steps, "Commit .hive/, and run `hive invite` for each teammate."]


def set_up_device(hive: CommandClient, *, yes: bool, steps: Sequence[str] = ()) -> None:
    is_first = all(one["cause"] == "it is not connected" for one in hive.guard()["agents"])
    discovery = hive.do(DiscoverServers(home=str(Path.home())))
    warn(discovery["warnings"])
    _import(hive, discovery["servers"], yes)
    _approve(hive, yes)
    left, guard = _connect(hive, discovery["clients"], yes), hive.guard()["agents"]
    if ready := [one["name"] for one in guard if not one["cause"]]:
        say(f"The team's policy holds in every folder for {', '.join(ready)}. Restart any that is running.")
    with suppress(HiveError):  # There may be no policy yet.
        if is_first and (trial := hive.try_policy())["calls"]:
            say(f"On your agents' last 30 days: {trial_phrase(trial)} `hive policy try` lists them.")
    if not discovery["clients"]:
        say("No agent was found. One that you install later is guarded within a minute.")
    left += [f"{one['name']} is not guarded yet, as {one['cause']}: {one['fix']}." for one in guard if one["cause"]]
    problems = (one for one in hive.do(RunDoctor()) if one["level"] == "problem" and "not guarded" not in one["detail"])
    if left := [*left, *(f"{one['detail']}: {one['fix']}." for one in problems), *steps]:
        say_block(f"Left for you:\n{bulleted(left, len(left))}")


def _approve(hive: CommandClient, yes: bool) -> None:
    for waiting in each_waiting(hive):
        # Held calls, changed tools and a teammate's proposals are not part of setting up.
        if waiting["item"].partition(":")[0] in ("secret", "server", "config"):
            outcome = approve_one(hive, waiting | {"missing_secrets": []}, yes=yes)
            note(outcome["notes"] if outcome else ())
    for server in hive.servers():
        missing = [name for name, source in server["variables"].items() if source is None and server["enabled"]]
        if missing and not yes:
            say(f"{server['id']} needs {', '.join(missing)}.")
            ask_for_values(hive, server["id"], missing)


def _connect(hive: CommandClient, clients: Sequence[str], yes: bool) -> list[str]:
    """One client's trouble does not stop the others. Returns what is left to do."""
    left, declined = [], []
    for client in clients:
        question = f"Add hive's hook and gateway to {client}'s user settings? `hive disconnect {client}` undoes it"
        if not (yes or click.confirm(question, True, err=True)):
            declined.append(client)
            continue
        try:
            connection = connect_one(hive, client, yes=yes)
        except HiveError as error:
            left.append(f"{client} is not fully connected: {error.sentence()}")
        else:
            causes = tuple(one["cause"] for one in hive.guard()["agents"] if one["cause"])
            show_connection(connection | {"notes": [one for one in connection["notes"] if not one.startswith(causes)]})
    connects_new = yes or click.confirm("Do the same for any agent that you install later?", True, err=True)
    hive.do(SetUpMachine(connects_new=connects_new, declined=tuple(declined)))
    return left


def _import(hive: CommandClient, found: list[Discovered], yes: bool) -> None:
    """The first admin to do this chooses for the team. After that, what someone has besides stays their own."""
    status = hive.status()
    is_founding = status["role"] == "admin" and all(server["local"] for server in hive.servers())
    whom = "for the team" if is_founding else "on this device only"
    for one in found:
        # A newcomer's own servers go on working in their client.
        if one["installed"] or not (is_founding or one["in_project"]):
            continue
        if yes or click.confirm(f"Import {one['id']} ({one['target']}) {whom}?", True, err=True):
            try:
                show_installation(
                    hive.do(ImportServers(home=str(Path.home()), ids=(one["id"],), local=not is_founding, yes=True)),
                    hints=False,
                )
                if not one["disabled"]:
                    note(hive.enable(one["id"], yes=True)["notes"])
                    say(f"Enabled {one['id']}.")
            except HiveError as error:
                warn([f"{one['id']}: {error.sentence()}"])


def _unlinked(outcome: Outcome) -> None:
    say("This folder is no longer a project. `hive link` adds it again.")
    note(outcome["notes"])


@click.command()
@reporting(_unlinked)
def unlink() -> Outcome:
    """Take hive out of this checkout and its clients' settings."""
    return workspace().do(UnlinkProject())


def _left(outcome: Outcome) -> None:
    say("This device has left the workspace.")
    note(outcome["notes"])


@click.command()
@yes_option
@reporting(_left)
def leave(yes: bool) -> Outcome:
    """Undo all that hive set up on this device for the workspace. Unsaved work stops it."""
    hive = workspace()
    outcome = confirmed(lambda yes: hive.do(PrepareToLeave(yes=yes)), yes)
    hive.down()
    for folder in (*hive.folder.clone_folders(), hive.folder.path):
        if folder.exists():
            shutil.rmtree(folder)
    # The hook's script stays, since an agent that is running still calls it.
    if not (home := hive.folder.home).workspaces():
        shutil.rmtree(home.path / "edits", ignore_errors=True)
        for path in home.path.glob("machine.*"):
            path.unlink()
    return outcome
