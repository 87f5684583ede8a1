"""invite, join, members, peers and sync."""

import sys
from pathlib import Path

import click

from hived import __version__, client
from hived.api.audit import DeviceStatus
from hived.api.command import Outcome
from hived.api.errors import HiveError
from hived.api.team import (
    CreateCredential,
    ForgetPeer,
    Invite,
    Joined,
    Listening,
    MemberReport,
    Peer,
    Removal,
    Role,
    SetMailbox,
    SetPerson,
    Synced,
)
from hived.api.version import is_earlier_release
from hived.base.checkout import MARKER
from hived.base.paths import Home
from hived.base.phrases import route_of
from hived.base.wording import age, counted, local_time
from hived.cli.options import confirmed, json_option, reporting, workspace, yes_option
from hived.cli.output import emit, note, say, table, warn
from hived.client.channel import Channel
from hived.client.finding import project_in
from hived.client.front import CommandClient

_ROLES = click.Choice(["admin", "member", "viewer"], case_sensitive=False)
_advertise = click.option(
    "--advertise", multiple=True, metavar="HOST:PORT", help="Where others should dial, if not where it listens."
)
_recovery_key = click.option("--recovery-key", metavar="FILE", help="Act with the workspace's recovery key.")


def _invited(invite: Invite) -> None:
    ways = [f"at {', '.join(invite['addresses'])}"] if invite["addresses"] else []
    ways += [f"through {mailbox}"] if (mailbox := invite["mailbox"]) else []
    if invite["expires"]:
        say(f"One {invite['role']} can join until {local_time(invite['expires'])}, {' or '.join(ways)}.", err=True)
        say("Send them this, in private, to run as `hive join TOKEN`:", err=True)
    else:
        say(f"Any number of jobs can read the log {' or '.join(ways)}, until `hive members remove`.", err=True)
        say("Keep this as the secret HIVE_TOKEN, and have each job run `hive join`:", err=True)
    say(invite["token"])
    warn(invite["warnings"])


@click.command()
@click.option("--listen", metavar="HOST:PORT", help="Listen here from now on. Port 0 picks one and keeps it.")
@_advertise
@click.option("--role", type=_ROLES, default="member", show_default=True)
@click.option("--expires", default="24h", show_default=True, metavar="TIME", help="Such as 30m, 24h or 7d.")
@click.option("--ci", metavar="NAME", help="Make one read-only credential, for any number of jobs.")
@click.option("--person", metavar="NAME", help="Whose device it is, so that rules about them follow.")
@reporting(_invited)
def invite(
    listen: str | None, advertise: tuple[str, ...], role: Role, expires: str, ci: str | None, person: str | None
) -> Invite:
    """Make a token with which one device can join."""
    if ci is not None:
        sources = (click.get_current_context().get_parameter_source(name) for name in ("role", "expires", "person"))
        if any(source is not click.core.ParameterSource.DEFAULT for source in sources):
            raise click.UsageError("a credential for CI only reads, and lasts until it is removed")
        return workspace().do(CreateCredential(name=ci, listen=listen, advertise=advertise))
    return workspace().invite(listen=listen, advertise=advertise, role=role, expires=expires, person=person)


def _joined(joined: Joined) -> None:
    if joined["pending"]:
        say("The request to join is in the mailbox, and the inviter has not answered yet.")
        say("This device joins by itself once the inviter's daemon has run. `hive status` shows when.")
        return
    events = counted(joined["events"], "event")
    say(f"Joined {joined['workspace_name']} as {joined['device_name']} ({joined['role']}), with {events}.")
    if joined["calls_file"]:
        say(f"Its calls are recorded in {joined['calls_file']}")


@click.command()
@click.argument("token", nargs=-1, required=True, metavar="TOKEN", envvar="HIVE_TOKEN")
@click.option("--as", "device_name", metavar="NAME", help="This device's name. Default: user@host.")
@click.option("--listen", metavar="HOST:PORT", help="Also let peers dial this device.")
@click.option("--hub", is_flag=True, help="Use no checkout: this device only stores and relays.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86_400),
    default=60,
    show_default=True,
    metavar="S",
    help="How long to wait for an answer through the mailbox.",
)
@click.option("--yes", "-y", is_flag=True, help="Also guard this machine's agents, and approve the team's servers.")
@json_option
def join(
    token: tuple[str, ...],
    device_name: str | None,
    listen: str | None,
    hub: bool,
    timeout: float,
    yes: bool,
    as_json: bool,
) -> None:
    """Join a workspace. TOKEN may be in HIVE_TOKEN. If it is interrupted, run it again."""

    def progress(held: int, to_go: int) -> None:
        say(
            f"Fetching: {counted(held, 'event')} so far" + (f", {counted(to_go, 'commit')} to go" if to_go else ""),
            err=True,
        )

    sets_up = not hub and (yes or (sys.stdin.isatty() and not as_json))
    # Someone who sets up a machine may be in any folder, and that is not the team's for that reason.
    path = None if sets_up and not MARKER.exists() else "."
    joined = client.join(
        "".join(token), path, device_name=device_name, listen=listen, hub=hub, progress=progress, timeout=timeout
    )
    (emit if as_json else _joined)(joined)
    if sets_up:
        from hived.cli import setup

        folder = Home().folder(joined["workspace"])
        if project := project_in(folder, Path()):
            client.link(project, folder.workspace)
        with CommandClient(Channel(folder, project)) as hive, setup.talking(aside=as_json):
            setup.set_up_device(hive, yes=yes)
    elif not (as_json or hub or joined["pending"] or joined["calls_file"]):
        say("Next: `hive setup`.")


@click.group()
def members() -> None:
    """List, promote and remove devices."""


def show_members(members: list[MemberReport]) -> None:
    rows = (
        (
            m["name"],
            m["role"],
            m["device"][:12],
            "removed" if m["removed"] else ("this device" if m["this_device"] else ""),
        )
        for m in members
    )
    table(["name", "role", "device", ""], rows, "No members are known yet.")


def _show_devices(devices: list[DeviceStatus]) -> None:
    def row(one: DeviceStatus) -> list[object]:
        heard = (
            "removed"
            if one["removed"]
            else "this device"
            if one["this_device"]
            else f"{age(one['heard'])} ago"
            if one["heard"]
            else ""
        )
        exempt = [f"{counted(one['exceptions'], 'folder')} exempt"] if one["exceptions"] else []
        clients = ", ".join([*(f"{name} {cover}" for name, cover in one["clients"].items()), *exempt])
        waits = ", ".join([*one["approvals"], *one["missing_secrets"]])
        version = (
            f"{one['version']} (needs upgrade)" if is_earlier_release(one["version"] or __version__) else one["version"]
        )
        said = [version, one["policy"], one["audit"], clients, waits]
        name = one["name"] if one["person"] == one["name"] else f"{one['name']} ({one['person']})"
        return [name, one["role"] + (" (ci)" if one["ci"] else ""), one["device"][:12], heard, *said]

    header = ["name", "role", "device", "heard", "version", "policy", "audit", "clients", "waits for"]
    table(header, map(row, devices), "No members are known yet.")


@members.command("list")
@reporting(_show_devices)
def list_members() -> list[DeviceStatus]:
    """List the members, best rank first, with what each says of itself."""
    return workspace().members()


@members.command()
@json_option
def check(as_json: bool) -> None:
    """Fail if a device falls short of the policy, the audit or the guard."""
    devices = [one for one in workspace().members() if not one["removed"] and not one["ci"]]
    if not devices:
        raise HiveError("this device cannot tell yet", "run `hive sync`")
    short = [one for one in devices if one["shortfalls"]]
    if as_json:
        emit(short)
    for line in () if as_json else [f"{one['name']}: {text}" for one in short for text in one["shortfalls"]]:
        say(line)
    if short:
        raise HiveError(
            f"{len(short)} of {counted(len(devices), 'device')} fell short", "its owner can run `hive doctor`"
        )
    if not as_json:
        say(f"By its own evidence, each device enforces the team's rules ({len(devices)} checked).")
        note(f"{one['name']} exempts {counted(one['exceptions'], 'folder')}" for one in devices if one["exceptions"])


@members.command()
@click.argument("name")
@click.option("--role", type=_ROLES, required=True)
@_recovery_key
@reporting[Outcome](lambda outcome: say("Promoted." if outcome["changed"] else "It has that role already."))
def promote(name: str, role: Role, recovery_key: str | None) -> Outcome:
    """Give a member a higher role."""
    return workspace().promote(name, role, recovery_key=recovery_key)


def _person_set(outcome: Outcome) -> None:
    say("Rules, requests, todos and the audit now go by that person.")
    note(outcome["notes"])


@members.command()
@click.argument("device")
@click.argument("name")
@reporting(_person_set)
def person(device: str, name: str) -> Outcome:
    """Say whose a device is, by a person's name or that of their other device."""
    return workspace().do(SetPerson(device=device, person=name))


def _removed(removal: Removal) -> None:
    restored = f", and {removal['restored']} count again" if removal["restored"] else ""
    say(f"Removed {removal['name']}: {counted(removal['voided'], 'event')} became void{restored}.")
    note(removal["notes"])


@members.command()
@click.argument("name")
@click.option("--reason", default="", help="What the device will be told.")
@click.option("--void-from", metavar="EVENT", help="Also void this event of its own, and all it wrote since.")
@click.option("--accept-late", is_flag=True, help="For a removed device: count all it wrote that has arrived.")
@click.option("--offline", is_flag=True, help="Do not first fetch what it has written.")
@_recovery_key
@yes_option
@reporting(_removed)
def remove(
    name: str, reason: str, void_from: str | None, accept_late: bool, offline: bool, recovery_key: str | None, yes: bool
) -> Removal:
    """Cut off a device, or all of a person's, and void whatever it writes from now on."""
    hive = workspace()
    present = [one for one in hive.members() if not one["removed"]]
    is_device = any(one["name"].lower() == name.lower() for one in present)
    theirs = [one for one in present if one["person"].lower() == name.lower() and not is_device]

    def remove_one(device: str) -> Removal:
        return confirmed(
            lambda yes: hive.remove_member(
                device,
                reason=reason,
                void_from=void_from,
                accept_late=accept_late,
                offline=offline,
                recovery_key=recovery_key,
                yes=yes,
            ),
            yes,
        )

    first, *others = map(remove_one, [one["device"] for one in theirs] or [name])
    for one in others:
        first["name"] += f", {one['name']}"
        first["voided"] += one["voided"]
    removed = {one["person"] for one in present if one["name"] == first["name"]}
    if rest := [one["name"] for one in present if one["person"] in removed and one["name"] != first["name"]]:
        first["notes"].append(f"the same person still has {', '.join(rest)}")
    return first


@click.group()
def peers() -> None:
    """Show and change how devices reach each other."""


def _show_peers(peers: list[Peer]) -> None:
    def detail(peer: Peer) -> str:
        gaps = [
            f"{counted(n, 'commit')} {side}" for n, side in ((peer["behind"], "behind"), (peer["ahead"], "ahead")) if n
        ]
        if not peer["connected"]:
            return (peer["reason"] or "") if peer["addresses"] or not peer["via"] else ""
        return ", ".join(gaps) or "up to date"

    rows = ((p["name"], route_of(p), " ".join(p["addresses"]), detail(p)) for p in peers)
    table(["name", "reached", "addresses", "detail"], rows, "No peers yet: `hive invite` adds one.")


@peers.command("list")
@reporting(_show_peers)
def list_peers() -> list[Peer]:
    """Show how each peer is reached, and how fresh its news is."""
    return workspace().peers()


def _mailbox_set(outcome: Outcome) -> None:
    mailbox = workspace().status()["mailbox"]
    say(
        f"The team syncs through {mailbox['url']}{(', on branches' if mailbox['branches'] else '')}."
        if mailbox
        else "The mailbox is off."
    )
    note(outcome["notes"])


@peers.command()
@click.argument("url", metavar="[URL|REMOTE|off]", required=False)
@click.option("--branches", is_flag=True, help="For a host that takes only branches.")
@reporting(_mailbox_set)
def mailbox(url: str | None, branches: bool) -> Outcome:
    """Sync through a git remote, by default this checkout's origin."""
    is_off = (url or "").lower() == "off"
    if is_off and branches:
        raise click.UsageError("give either off or --branches")
    if url and "/" in url and Path(url).exists():
        url = str(Path(url).resolve())
    return workspace().do(SetMailbox(url=None if is_off else url, branches=branches, off=is_off))


def _listening(result: Listening) -> None:
    addresses = ", ".join(result["addresses"])
    say(f"Listening at {result['listen']}; peers dial {addresses}." if result["listen"] else "Not listening.")


@peers.command()
@click.argument("address", metavar="HOST:PORT|off")
@_advertise
@reporting(_listening)
def listen(address: str, advertise: tuple[str, ...]) -> Listening:
    """Let peers dial this device, from now on."""
    return workspace().listen(address, advertise=advertise)


@peers.command()
@click.argument("address", metavar="HOST:PORT")
@reporting(_show_peers)
def add(address: str) -> list[Peer]:
    """Also dial an address that no member has announced."""
    return workspace().add_peer(address)


@peers.command()
@click.argument("address", metavar="HOST:PORT")
@reporting(_show_peers)
def forget(address: str) -> list[Peer]:
    """Stop dialling an address that was added."""
    return workspace().do(ForgetPeer(address=address))


def _synced(result: Synced) -> None:
    mailbox = result["mailbox"]
    level = result["synced"] + (
        ["the mailbox"] if mailbox and mailbox["fetched"] and not mailbox["unsent"] and not mailbox["problem"] else []
    )
    if level:
        say(f"Level with {', '.join(level)}.")
    elif mailbox and mailbox["fetched"] and not mailbox["problem"]:
        say(f"Fetched all that the mailbox has. The next push takes {counted(mailbox['unsent'], 'newer commit')}.")
    else:
        say("Not level with the mailbox." if mailbox else "No peer is reachable.")
    if not mailbox:
        note(f"{peer['name']} is offline: {peer['reason']}" for peer in result["unreachable"] if not peer["via"])
    warn([mailbox["problem"]] if mailbox and mailbox["problem"] else [])


@click.command()
@click.option("--timeout", type=click.FloatRange(0, 86_400), default=30, show_default=True, metavar="S")
@reporting(_synced)
def sync(timeout: float) -> Synced:
    """Wait until the mailbox and every reachable peer have the same commits."""
    return workspace().sync(timeout=timeout)
