"""`hive peers mailbox`, joining by mailbox, and what `hive status` says about it."""

import shlex
from pathlib import Path

import trio

from hive_protocol import invites
from hive_protocol.draft import Draft
from hive_protocol.projections.mailbox import Mailbox, MailboxSet, mailbox_setting
from hive_protocol.registers import View
from hived.api.caller import Caller
from hived.api.command import Outcome
from hived.api.errors import HiveError, HiveWarning
from hived.api.status import FindingReport, passed
from hived.api.team import GetJoinProgress, JoinProgress, MailboxReport, SetMailbox, UseInvitesMailbox
from hived.base.git.names import located
from hived.base.git.repository import Repository
from hived.base.wording import counted
from hived.core.log.feed import iso_time
from hived.core.log.writer import Writer
from hived.team.mailbox.choice import MailboxChoice, shareable
from hived.team.mailbox.letters import Letters
from hived.team.mailbox.rounds import Rounds
from hived.team.tickets import Tickets

JOIN_PROGRESS_S = 2.0


class MailboxCommands:
    def __init__(
        self, writer: Writer, choice: MailboxChoice, letters: Letters, rounds: Rounds, tickets: Tickets
    ) -> None:
        self._tickets = tickets
        self._writer = writer
        self._replica = writer.replica
        self._choice = choice
        self._letters = letters
        self._rounds = rounds
        self._join_round: trio.Event | None = None

    @SetMailbox.handler
    async def set(self, caller: Caller, request: SetMailbox) -> Outcome:
        def write(draft: Draft) -> bool:
            self._writer.require_admin("set the mailbox")
            if mailbox != _teams(draft):
                draft.append(MailboxSet(mailbox))
            return bool(draft.events)

        self._choice.look_again()
        mailbox, old = None if request.off else await self._named(caller, request), self._choice.using
        if mailbox and self._replica.membership.role(self._writer.key) != "admin":
            return await self._find_team(mailbox)
        self._writer.require_admin("set the mailbox")
        if mailbox and (access := await self._choice.access(mailbox, is_accepted=True)):
            await self._rounds.try_out(mailbox, access, fill=True)
            await self._choice.accept(mailbox)
        was_off = not old and mailbox_setting(self._replica.state) is not None
        changed, has_pushed = await self._rounds.announce(write)
        is_told = not was_off if has_pushed else bool(old and mailbox and old.url == mailbox.url)
        await self._choice.follow()
        await self._rounds.round(at_once=True)
        return Outcome(changed=changed, notes=self._consequences(old, mailbox, is_told=is_told) if changed else [])

    def _consequences(self, old: Mailbox | None, new: Mailbox | None, *, is_told: bool) -> list[str]:
        notes = []
        if len(self._replica.membership.present()) > 1:
            if not new:
                notes.append("teammates who have no link no longer sync")
            elif not is_told:
                command = f"hive peers mailbox {shlex.quote(new.url)}"
                notes.append(f"teammates who have no link cannot hear of this; each can run `{command}`")
        if old and (unused := self._tickets.count_open()):
            notes.append(
                f"{counted(unused, 'open invite')} cannot be used through the old mailbox; run `hive invite` again"
            )
        if new and new.url.startswith(("/", "file:")):
            notes.append("this is a folder, so it serves only those who have it at the same path")
        return notes

    async def _find_team(self, named: Mailbox) -> Outcome:
        """A member cannot choose the mailbox, but can look where the team is said to have gone."""
        for mailbox in (named, Mailbox(named.url, not named.branches)):
            if access := await self._choice.access(mailbox, is_accepted=True):
                await self._rounds.try_out(mailbox, access, fill=False)
        teams = _teams(self._replica.state)
        if not teams or (teams.url != named.url and not await self._choice.access(teams)):
            self._writer.require_admin("set the mailbox")
        await self._choice.accept(named)
        await self._choice.follow()
        await self._rounds.round(at_once=True)
        return Outcome(changed=True, notes=[])

    async def _named(self, caller: Caller, request: SetMailbox) -> Mailbox:
        using, project, url = self._choice.using, caller.project, request.url
        if url is None:
            url = using.url if using else await Repository(project).remote() if project else None
        elif project:
            url = await Repository(project).attempt("config", "--", f"remote.{url}.url") or url
        if not url or not url.strip():
            raise HiveError("there is no remote to use as the mailbox", "give its URL: `hive peers mailbox URL`")
        return Mailbox(shareable(located(url.strip(), project or Path("/"))), request.branches)

    @UseInvitesMailbox.handler
    async def use_invites(self, caller: Caller, request: UseInvitesMailbox) -> None:
        token = invites.read_token(request.token)
        if token.mailbox and token.workspace == self._replica.workspace:
            await self._choice.accept(Mailbox(shareable(token.mailbox.url), token.mailbox.branches), is_used=True)
            if request.name and isinstance(token, invites.Token):
                await self._letters.ask_to_join(token, request.name)
                self._rounds.schedule.hurry()
                self._join_round = None

    @GetJoinProgress.handler
    async def progress(self, caller: Caller, request: GetJoinProgress) -> JoinProgress:
        if self._join_round is None:
            self._join_round = self._rounds.start(at_once=True)
        with trio.move_on_after(JOIN_PROGRESS_S) as waiting:
            await self._join_round.wait()
        if waiting.cancelled_caught:
            return "fetching"
        self._join_round = None
        if self._rounds.problem:
            raise self._rounds.problem
        if refusal := self._letters.refusal():
            raise refusal
        if self._letters.is_joining:
            return "waiting"
        self._rounds.schedule.relax()
        if self._writer.is_removed:
            return "removed"
        return "member" if self._writer.key in self._replica.membership.members else "outside"

    def report(self) -> MailboxReport | None:
        mailbox, rounds = self._choice.using, self._rounds
        if not mailbox:
            return None
        problem = self._writer.refusal() if self._writer.is_removed else self._problem()
        return MailboxReport(
            url=mailbox.url,
            branches=mailbox.branches,
            fetched=iso_time(rounds.fetched_ms) if rounds.fetched_ms else None,
            unsent=rounds.unsent(),
            problem=problem.sentence() if problem else None,
        )

    def _problem(self) -> HiveError | None:
        if problem := self._rounds.problem or self._letters.refusal():
            return problem
        if self._letters.is_joining:
            hint = "it joins once its inviter's daemon has run, or else needs a new invite"
            return HiveError("this device has asked to join, and has no answer yet", hint)
        if (mailbox := self._choice.using) and self._rounds.awaits_approval:
            return HiveError(
                f"this device does not use the team's mailbox, {mailbox.url}", "run `hive approve mailbox`"
            )
        if self._rounds.is_closed_to_heir():
            return HiveError(
                "this device cannot read what the earlier ones pushed, so it lacks whatever they did after the backup",
                "run `hive restore` on one of them with a backup from here, or remove those that are lost",
            )
        return None

    async def warnings(self, caller: Caller) -> list[HiveWarning]:
        found = [problem.warning("mailbox")] if (problem := self._problem()) else []
        if unread := self._rounds.unread:
            gap = f"{counted(unread, 'bundle')} in the mailbox cannot be taken in, as earlier commits are gone from it"
            found.append(HiveWarning("mailbox", gap, "ask a teammate to run `hive sync`, which puts them back"))
        return found

    async def check(self, caller: Caller) -> list[FindingReport]:
        """Whatever is wrong is among the warnings."""
        is_working = self._rounds.fetched_ms and not self._rounds.problem
        return [passed("mailbox", f"{mailbox.url} works")] if (mailbox := self._choice.using) and is_working else []


def _teams(view: View) -> Mailbox | None:
    return write.event.mailbox if (write := mailbox_setting(view)) else None
