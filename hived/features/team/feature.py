"""Members, invites, and the links to peers."""

from dataclasses import dataclass

from hived.core.core import Core
from hived.core.net.network import Network
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor, Service
from hived.features.team.invites import Invites
from hived.features.team.members import Members
from hived.features.team.peers import Peers
from hived.features.team.tickets import Tickets


@dataclass(frozen=True, kw_only=True)
class TeamFeature(Feature):
    peers: Peers


def build(core: Core) -> TeamFeature:
    tickets = Tickets(core.writer, core.device)
    network = Network(core, tickets)
    peers = Peers(network, core.device)
    return TeamFeature(
        peers=peers,
        handlers=[peers, Invites(tickets, peers, network, core.device), Members(core.writer, core.device)],
        services=[Service("network", network.run)],
        reactors=[
            Reactor("listen for peers", peers.keep_listening, before_ready=True),
            Reactor("remember the peers", network.directory.remember, (Topic.MEMBERS, Topic.ADDRESSES)),
        ],
        warnings=[peers.warnings],
        checks={"peers": peers.check},
    )
