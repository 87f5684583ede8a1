"""Members, invites, and the links and the mailbox that lead to peers."""

from dataclasses import dataclass

from hived.core.core import Core
from hived.core.net.network import Network
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor, Service
from hived.team.invites import Invites
from hived.team.losses import LogLosses
from hived.team.mailbox.choice import MailboxChoice
from hived.team.mailbox.commands import MailboxCommands
from hived.team.mailbox.letters import Letters
from hived.team.mailbox.rounds import Rounds
from hived.team.members import Members
from hived.team.peers import Peers
from hived.team.routes import Routes
from hived.team.tickets import Tickets

_RESTRICTING = (Topic.MEMBERS, Topic.POLICY, Topic.TRUST, Topic.SERVERS)


@dataclass(frozen=True, kw_only=True)
class TeamFeature(Feature):
    peers: Peers
    routes: Routes
    mailbox: MailboxCommands


def build(core: Core) -> TeamFeature:
    tickets = Tickets(core.writer, core.device)
    network = Network(core, tickets)
    choice, letters = MailboxChoice(core), Letters(core, tickets, network.directory)
    rounds = Rounds(core, choice, letters)
    mailbox, routes = MailboxCommands(core.writer, choice, letters, rounds, tickets), Routes(network, rounds)
    peers = Peers(network, core.device, routes, rounds, mailbox)
    invites = Invites(tickets, peers, network, core.device, choice, rounds)
    losses = LogLosses(core, peers)
    return TeamFeature(
        peers=peers,
        routes=routes,
        mailbox=mailbox,
        handlers=[peers, mailbox, invites, Members(core.writer, core.device, peers)],
        services=[Service("network", network.run), Service("mailbox", rounds.run)],
        reactors=[
            Reactor("listen for peers", peers.keep_listening, before_ready=True),
            Reactor("remember the peers", network.directory.remember, (Topic.MEMBERS, Topic.ADDRESSES)),
            Reactor("remember the restrictions", losses.remember, _RESTRICTING, settle_s=0, busy_gap_s=0.5),
            Reactor("recover this device's commits", losses.recover_own, [Topic.LINKS]),
            Reactor("follow the mailbox", rounds.look_again, (Topic.MAILBOX, Topic.SETTINGS, Topic.TERMINALS)),
        ],
        approvals=[choice.waiting, losses.waiting],
        warnings=[peers.warnings, mailbox.warnings, losses.warnings],
        checks={"peers": routes.check, "mailbox": mailbox.check},
    )
