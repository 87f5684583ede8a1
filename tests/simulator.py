"""A team on a hostile network, from a seed: `python -m tests.simulator --seeds 10000`.

Nodes run the real replica and sync code, and talk in real encoded messages. The network loses,
repeats and reorders those, and splits in two. Nodes crash, and go back to old backups, which forks
their chains. Admins admit, promote and remove. Todos are claimed and blocked. Grants are
asked for, given and revoked, devices become one person, and admins freeze and thaw. One member lies.
Some also use a mailbox, whose host deletes, rewinds and garbles refs. Then the links heal, or only the mailbox does.

A commit is *acknowledged* once it is on its author's disk. A restore can destroy the only copy of
one, which no protocol survives, so exactly those are excused.
"""

import argparse
import itertools
import multiprocessing
import random
import sys
import time
import traceback
from contextlib import suppress
from unittest import mock

from hive_protocol import codec, limits, messages, sync
from hive_protocol.commit import Class, Packed
from hive_protocol.errors import MalformedError
from hive_protocol.mailbox import writing
from hive_protocol.membership import ROLES
from hive_protocol.messages import Page, Push, Tip, Tips, Want
from hive_protocol.projections import catalog, policy
from hive_protocol.projections.calls import ToolCalled
from hive_protocol.projections.grants import (
    Authority,
    Exemption,
    GrantGiven,
    GrantRequested,
    GrantRevoked,
    opened,
    sealed,
)
from hive_protocol.projections.people import PersonSet
from hive_protocol.projections.policy import Policy, PolicyApplied, PolicyRemoved, PolicyRule
from hive_protocol.projections.todos import (
    Holder,
    TodoBlocked,
    TodoClaimed,
    TodoCreated,
    TodoRanked,
    TodoReleased,
    TodoUpdated,
)
from hive_protocol.projections.trust import TrustChanged, TrustLocked
from hived.work.todos.following import CurrentBoard
from tests.support import model
from tests.support.memory import MemoryReplica, checked
from tests.support.memory_mailbox import MemoryCarrier, MemoryHost
from tests.support.replicas import FIRST, RECOVERY, Device, forge, shuffled

STEPS = 150
NODES = 6
TODOS = "abcd"
HEALING_ROUNDS = 12


class Node(Device):
    def __init__(self, name, host, commits=(FIRST,)):
        super().__init__(name, commits)
        self.host, self.carrier = host, MemoryCarrier(host, self)
        self.exchanges = {}
        self.backup = list(commits)
        self.follow()

    def follow(self):
        """Tell the board of each batch, as the daemon does, without building it anew."""
        self.board, self.followed = CurrentBoard(self.replica), 0

    def todos(self):
        self.board.follow(self.commits[self.followed :])
        self.followed = len(self.commits)
        return self.board()

    def restart(self, commits):
        self.replica, self.exchanges = MemoryReplica(FIRST.id, commits), {}
        self.carrier = MemoryCarrier(self.host, self)
        self.follow()

    def shuns(self, other):
        member = self.replica.membership.members.get(other.identity.key)
        return bool(member and member.removal)


class Simulation:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.host, self.pushing = MemoryHost(), []
        self.nodes = [Node("founder", self.host)]
        self.liar = self.admit(self.nodes[0], "liar", self.random.choice(["member", "admin"]))
        self.admit(self.nodes[0], "second", "admin")
        self.flight = []
        self.island = set()
        self.acknowledged = set()
        self.healed = False

    def run(self):
        acts = {
            self.deliver: 50,
            self.write: 20,
            self.plan: 12,
            self.ask: 14,
            self.heartbeat: 10,
            self.use_mailbox: 12,
            self.lie: 5,
            self.govern: 5,
            self.split: 2,
            self.tamper: 2,
            self.crash: 2,
            self.back_up: 2,
            self.restore: 2,
        }
        for act in self.random.choices(list(acts), list(acts.values()), k=STEPS):
            act(self.random.choice(self.nodes))
        if self.random.random() < 0.5:
            self.heal_by_mailbox()
        self.check(self.heal())

    # What can happen

    def write(self, node):
        if self.random.random() < 0.1:
            self.publish(node, node.write(ToolCalled("git", "status", "allowed", 1), class_=Class.ACTIVITY))
        else:
            events = [self.event(node) for _ in range(self.random.randint(1, 3))]
            self.publish(node, node.write(*events, time_ms=self.random.randrange(limits.LATEST_TIME_MS)))

    def event(self, node):
        choose = self.random.choice
        server, level = choose(["git", "time"]), choose(model.STRICTNESS)
        installed = catalog.installation(node.state, server)
        return choose(
            [
                TrustChanged(server, "reset", None, level),
                TrustChanged("git", choose(["reset", "*"]), choose([None, "s"]), level),
                TrustLocked(server, "reset", None, level),
                catalog.McpInstalled(server, catalog.Definition("stdio", choose("ab"))),
                catalog.McpRemoved(server),
                catalog.McpEnabled(server, None, installed.id if installed else bytes(34)),
                catalog.McpDisabled(server, None),
                catalog.McpSwitched(server, "api", choose([True, False, None]), installed.id if installed else None),
                choose(
                    [
                        PolicyApplied("p", Policy(rules=(PolicyRule(level or "deny", server=(server,)),))),
                        PolicyRemoved("p"),
                    ]
                ),
            ]
        )

    def ask(self, node):
        """Anyone may write anything about grants, people and freezes."""
        choose, grant = self.random.choice, self.random.choice("gh")
        other, rule = choose(self.nodes).identity.key, choose(model.GUARDING)
        exemption = Exemption("asked", policy.rule_id(rule), "x")
        if self.random.random() < 0.1:
            readers = Authority(node.state, node.replica.membership).approvers(exemption, node.identity.key)
            event = GrantRequested(grant, exemption, 1, *sealed(b"text", self.random.randbytes(32), readers))
            allowed = {
                one.key
                for one in node.replica.membership.present()
                if model.may_grant(node.replica, one.key, exemption, node.identity.key)
            }
            for reader in self.nodes:
                assert bool(opened(event.text, event.keys, reader.identity)) == (reader.identity.key in allowed), (
                    "a request has other readers than its approvers"
                )
        else:
            event = choose(
                [
                    *[GrantGiven(grant, other, exemption, 1)] * 4,
                    *[PolicyApplied("asked", Policy(rules=(rule, choose(model.GUARDING))), must=True)] * 3,
                    GrantRevoked(grant),
                    PersonSet(other, choose(self.nodes).identity.key, "someone", must=True),
                    PolicyApplied("freeze.all", Policy(rules=(PolicyRule("deny", server=("*",)),)), must=True),
                    PolicyRemoved("freeze.all"),
                    GrantGiven(
                        grant, other, Exemption("freeze.all", policy.rule_id(PolicyRule("deny", server=("*",))), "x"), 1
                    ),
                ]
            )
        self.publish(node, node.write(event))

    def plan(self, node):
        """Claim the next todo, or change some."""
        choose, board, events = self.random.choice, node.todos(), []
        if (best := next(board.ready("", []), None)) and self.random.random() < 0.4:
            events = [TodoClaimed(best.id, Holder(), choose([True, False]))]
        for _ in range(0 if events else 3):
            todo, other = choose(TODOS), choose(TODOS)
            changes = [
                TodoBlocked(todo, other, True),
                TodoBlocked(todo, other, choose([True, False])),
                TodoRanked(todo, self.random.randrange(3)),
                TodoUpdated(todo, *choose([("status", "open"), ("status", "done"), ("assignee", "second")])),
                TodoReleased(todo, Holder(), choose(self.nodes).identity.key, "freed"),
            ]
            events.append(choose(changes) if todo in board.todos else TodoCreated(todo, "A task"))
        self.publish(node, node.write(*events, time_ms=self.random.randrange(4)))

    def admit(self, node, name, role, **options):
        self.nodes.append(Node(name, self.host, node.admit(name, role, **options).commits))
        return self.nodes[-1]

    def govern(self, node):
        """Anyone may try anything: the rules decide what it is worth."""
        signer = RECOVERY if node is not self.liar and self.random.random() < 0.15 else None
        target, role, dice = self.random.choice(self.nodes), self.random.choice(ROLES), self.random.random()
        if dice < 0.5 and len(self.nodes) < NODES:
            self.admit(node, f"node{len(self.nodes)}", role, signer=signer)
        elif dice < 0.65:
            node.admit(target.name, role, signer=signer)
        else:
            theirs = [commit.id for commit in node.commits if commit.header.author == target.identity.key]
            early = (self.random.choice(theirs),) if theirs else ()
            node.remove(target.name, self.random.choice([None, early, ()]), signer=signer)
        self.publish(node, node.commits[-1])

    def lie(self, _):
        liar, choose = self.liar, self.random.choice
        victim = choose([node for node in self.nodes if node is not liar])
        past = MemoryReplica(FIRST.id, liar.commits[: self.random.randint(2, len(liar.commits))])
        known = [commit.id + bytes(2) for commit in liar.commits]
        allow = codec.unshaped(TrustChanged("git", "reset", None, "allow", replaces=(choose(known), bytes(2), b"\0\1")))
        back_dated = forge(past, liar.identity, [allow, allow, {"kind": "trust.changed", "level": 7}, {"kind": "new"}])
        orphan = forge(liar.replica, liar.identity, [allow], heads=(self.random.randbytes(32),))
        unsigned = Packed(back_dated.packed.header, self.random.randbytes(64), back_dated.packed.body)
        phantom = Tip(victim.identity.key, self.random.randint(1, 9), self.random.randbytes(32))
        lies = [
            Push([back_dated.packed]),
            Push([back_dated.packed]),
            Push([orphan.packed]),
            Push([unsigned]),
            Page([orphan.packed]),
            Page([], (victim.identity.key,)),
            Tips([phantom]),
            Want([phantom]),
        ]
        self.flight.append((liar, victim, choose([*map(messages.encode, lies), self.random.randbytes(9)])))

    def split(self, _):
        self.island = {node for node in self.nodes if self.random.random() < 0.4}

    def crash(self, node):
        node.restart(node.commits)

    def back_up(self, node):
        node.backup = node.commits

    def restore(self, node):
        lost = {commit.id for commit in node.commits}
        node.restart(node.backup)
        self.acknowledged -= lost - {commit.id for other in self.nodes for commit in other.commits}

    def heartbeat(self, node):
        for peer in self.nodes:
            self.send(node, peer, Tips(sync.tips_of(node.replica)))

    # The mailbox

    def use_mailbox(self, node):
        """A push lands a while after the fetch that it rests on."""
        node.carrier.fetch()
        self.pushing += filter(None, [node.carrier.prepare()])
        while self.pushing and self.random.random() < 0.7:
            self.pushing.pop(0)()

    def tamper(self, node):
        if chain := self.host.refs.get(key := node.identity.key):
            place = self.random.randrange(len(chain))
            garbled = chain[place][1] | {self.random.choice(["index", "0"]): self.random.randbytes(99)}
            rewritten = [(self.host.name(), files) for _, files in [*chain[:place], (None, garbled)]]
            self.host.refs[key] = self.random.choice([[], chain[place:], rewritten + chain[place + 1 :]])

    def heal_by_mailbox(self):
        """With no link at all, those who still count each other in must come to hold the same."""
        honest = [node for node in self.nodes if node is not self.liar]
        self.host.refs.pop(self.liar.identity.key, None)
        for _ in range(HEALING_ROUNDS):
            before = self.host.pushes, [node.replica.graph.commits for node in honest]
            for node in honest:
                node.carrier.sync()
            if before == (self.host.pushes, [node.replica.graph.commits for node in honest]):
                break
        else:
            raise AssertionError("the mailbox does not come to rest")
        present = {node: {member.key for member in node.replica.membership.present()} for node in honest}
        for one, other in itertools.combinations(honest, 2):
            if {one.identity.key, other.identity.key} <= present[one] == present[other]:
                assert one.replica.graph.heads.keys() == other.replica.graph.heads.keys(), "the mailbox lost a commit"

    # The network

    def publish(self, node, commit):
        self.acknowledged.add(commit.id)
        for peer in self.nodes:
            self.send(node, peer, Push([commit.packed]))

    def send(self, sender, receiver, message):
        if sender is not receiver:
            copies = 1 if self.healed else self.random.choice([0, 1, 1, 1, 1, 2])
            self.flight += [(sender, receiver, messages.encode(message))] * copies

    def deliver(self, _):
        for _ in range(min(4, len(self.flight))):
            sender, node, data = self.flight.pop(0 if self.healed else self.random.randrange(len(self.flight)))
            apart = (sender in self.island) != (node in self.island) or node.shuns(sender)
            if self.healed or not apart:
                try:
                    self.receive(node, sender, messages.decode(data))
                except MalformedError:
                    node.exchanges.pop(sender, None)  # the link is dropped, and starts afresh

    def receive(self, node, sender, message):
        exchange = node.exchanges.setdefault(sender, sync.Exchange(node.replica))
        match message:
            case Want():
                self.send(node, sender, sync.answer(node.replica, message))
                return
            case Tips():
                exchange.on_tips(message)
            case Page() | Push():
                commits = [checked(packed) for packed in message.commits]
                if faults := [one for one in commits if isinstance(one, MalformedError)]:
                    raise MalformedError(str(faults[0]))
                node.replica.accept(commits)
                if isinstance(message, Page):
                    exchange.after_page(message, commits)
                else:
                    exchange.after_push(commits)
        if exchange.is_behind():
            self.send(node, sender, exchange.want())

    def heal(self):
        """Join the honest nodes in a line, so that commits have to be relayed."""
        honest = [node for node in self.nodes if node is not self.liar]
        self.acknowledged &= {commit.id for node in honest for commit in node.commits}
        self.healed, self.flight = True, []
        for _ in range(HEALING_ROUNDS):
            for left, right in itertools.pairwise(honest):
                for sender, receiver in ((left, right), (right, left)):
                    self.send(sender, receiver, Tips(sync.tips_of(sender.replica)))
                    for _ in range(1000):
                        if self.flight:
                            self.deliver(None)
                    assert not self.flight, "sync does not come to rest"
            if len({frozenset(node.replica.graph.heads) for node in honest}) == 1:
                return honest
        raise AssertionError("the nodes never converge")

    def check(self, nodes):
        replayed = MemoryReplica(FIRST.id, shuffled(nodes[0].commits, self.random))
        for node in nodes:
            assert node.replica.digest() == replayed.digest(), f"{node.name} differs from a replay"
            assert self.acknowledged <= {commit.id for commit in node.commits}, f"{node.name} lost a commit"
            model.check(node.replica)
            model.check_grants(node.replica)
            model.check_todos(node.replica, node.todos())


def simulate(seed):
    """Raise AssertionError, naming the seed, if anything that must hold does not."""
    try:
        # So that catching up takes several pages, and refs are compacted.
        with mock.patch.object(limits, "PAGE_COMMITS", 5), mock.patch.object(writing, "SMALL_BUNDLES", 2):
            Simulation(seed).run()
    except Exception as error:
        raise AssertionError(f"{error}; replay with `python -m tests.simulator --first {seed} --seeds 1`") from error


def fault_of(seed):
    try:
        return simulate(seed)
    except AssertionError:
        return traceback.format_exc()


def main():
    parser = argparse.ArgumentParser(description="Run the replication simulator.")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=10_000)
    options, started = parser.parse_args(), time.monotonic()
    with multiprocessing.Pool() as pool, suppress(KeyboardInterrupt):
        failed = 0
        for fault in filter(None, pool.imap(fault_of, range(options.first, options.first + options.seeds), 50)):
            print(fault, flush=True)
            failed += 1
        print(f"{options.seeds - failed} of {options.seeds} seeds held, in {time.monotonic() - started:.0f} s")
        return min(failed, 1)
    return 1


if __name__ == "__main__":
    sys.exit(main())
