"""`policy.toml`: reading one strictly, since a mistyped condition would widen a rule, and writing one out."""

import itertools
import re
import shlex
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, get_args

import msgspec
import tomli_w
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from hive_protocol import codec, limits
from hive_protocol.membership import Membership
from hive_protocol.projections.calls import AUDIT_LEVELS, AuditLevel
from hive_protocol.projections.grants import ADMINS
from hive_protocol.projections.people import People
from hive_protocol.projections.policy import Policy, PolicyRule, Risk, is_freeze
from hive_protocol.projections.trust import Level
from hived.api.errors import nearest
from hived.base.texts import ParseError, folded, line_of, parse_toml, read_text
from hived.policy import conditions

POLICY_FILE = ".hive/policy.toml"
FILE_BYTES = 256 * limits.KIB
RULES = 500
TESTS = 2000
CONDITION_CHARACTERS = 2000
_STORED_BYTES = limits.EVENT_BYTES - 4 * limits.KIB

Text = Annotated[str, Meta(min_length=1, max_length=1024)]
Globs = Text | Annotated[list[Text], Meta(min_length=1)] | None
Moment = Annotated[datetime, Meta(tz=True)] | None
_LISTS = ("risk", "server", "tool", "run", "read", "write", "fetch", "who", "approvers", "project")
_OWN_TOOLS = ("run", "read", "write", "fetch")
_TOP_LEVEL = ("runners", "name", "personal_servers", "require_pins", "require_sandbox", "audit", "groups")
_CHOICES: dict[str, tuple[str, ...]] = {
    "level": get_args(Level),
    "expect": get_args(Level),
    "servers": ("members", "admins"),
    "audit": AUDIT_LEVELS,
}


class RuleEntry(Struct, forbid_unknown_fields=True):
    """The first rule that matches decides. One with no condition covers every call."""

    level: Level
    risk: Risk | Annotated[list[Risk], Meta(min_length=1)] | None = None
    server: Globs = None
    tool: Globs = None
    read_only: bool | None = None
    destructive: bool | None = None
    run: Globs = None
    read: Globs = None
    write: Globs = None
    fetch: Globs = None
    when: Annotated[str, Meta(min_length=1, max_length=CONDITION_CHARACTERS)] | None = None
    who: Globs = None
    approvers: Globs = None
    project: Globs = None
    until: Moment = None
    reason: Annotated[str, Meta(max_length=1024)] = ""


class CaseEntry(Struct, forbid_unknown_fields=True):
    """One action, and the level that this policy alone must give it."""

    expect: Level
    server: Text | None = None
    tool: Text | None = None
    args: dict[str, Any] = field(default_factory=dict)
    read_only: bool = False
    destructive: bool = False
    run: str | None = None
    read: Text | None = None
    write: Text | None = None
    fetch: Text | None = None
    member: str = ""
    project: str = ""
    branch: str = ""
    at: Moment = None


class PolicyDocument(Struct, forbid_unknown_fields=True):
    """What the team's agents may do. It has no effect until an admin runs `hive policy apply`."""

    name: str = "default"
    servers: Literal["members", "admins"] = "members"
    personal_servers: bool = True
    require_pins: bool = False
    require_sandbox: bool = False
    audit: AuditLevel = "none"
    runners: list[Text] = field(default_factory=list)
    groups: dict[str, list[Text]] = field(default_factory=dict)
    rules: Annotated[list[RuleEntry], Meta(max_length=RULES)] = field(default_factory=list)
    tests: Annotated[list[CaseEntry], Meta(max_length=TESTS)] = field(default_factory=list)


class PolicyFile:
    """Raises ParseError. Its `policy` names members as the file does, in small letters."""

    def __init__(self, content: bytes, source: object) -> None:
        if len(content) > FILE_BYTES:
            raise ParseError(
                source, None, f"it is over {FILE_BYTES >> 10} KiB", "split it into policies with different names"
            )
        self._source = source
        self._text = read_text(content, source).replace("\r\n", "\n")
        document = self._document(parse_toml(self._text, source))
        self.name = document.name.lower()
        self.tests = document.tests
        groups = {name.lower(): tuple(map(str.lower, members)) for name, members in document.groups.items()}
        if len(groups) < len(document.groups):
            raise self.fault("a group is given twice, in different spellings", "groups")
        if not re.fullmatch("[a-z0-9][a-z0-9_.-]{0,63}", self.name):
            raise self.fault("a policy's name has up to 64 letters, digits, _ . and -", "name")
        if is_freeze(self.name):
            raise self.fault("a name that starts with freeze. is kept for `hive freeze`", "name")
        rules = tuple(self._rule(index, entry) for index, entry in enumerate(document.rules))
        self.policy = Policy(
            document.servers,
            document.personal_servers,
            groups,
            rules,
            document.audit,
            document.require_pins,
            document.require_sandbox,
            tuple(filter(None, map(str.strip, document.runners))),
        )
        self._require_storable(self.policy)
        for index, case in enumerate(self.tests):
            given = [key for key in ("tool", *_OWN_TOOLS) if getattr(case, key) is not None]
            if len(given) != 1 or (case.server is None) != (case.tool is None):
                raise self.fault(
                    "a test has either a server and a tool, or one of run, read, write and fetch", "tests", index
                )

    def with_keys(self, membership: Membership, people: People) -> Policy:
        """The policy as the log holds it, with keys for names: a newcomer chooses its own name."""

        def key_of(name: str, known: Iterable[str], *place: str | int) -> str:
            if devices := people.named(name):
                return devices[0].hex()
            named = [member for member in membership.members.values() if member.name.lower() == name]
            found = [member for member in named if not member.removal] or named
            found = found or [
                m for m in membership.members.values() if len(name) >= 12 and m.key.hex().startswith(name)
            ]
            if len(found) == 1:
                return found[0].key.hex()
            if re.fullmatch("[0-9a-f]{64}", name):
                return name
            if found:
                raise self.fault(
                    f"{len(found)} devices are called {name}; give one's key from `hive members list --json`", *place
                )
            names = [*known, *(member.name for member in membership.present())]
            raise self.fault(f"there is no member {name}; {nearest(name, names, 'see `hive members list`')}", *place)

        groups = {
            name: tuple(key_of(one, (), "groups", name) for one in members)
            for name, members in self.policy.groups.items()
        }
        rules = tuple(
            replace(
                rule,
                who=tuple(one if one in groups else key_of(one, groups, "rules", index, "who") for one in rule.who),
                approvers=tuple(
                    one if one in (ADMINS, *groups) else key_of(one, [ADMINS, *groups], "rules", index, "approvers")
                    for one in rule.approvers
                ),
            )
            for index, rule in enumerate(self.policy.rules)
        )
        self._require_storable(policy := replace(self.policy, groups=groups, rules=rules))
        return policy

    def fault(self, cause: str, *place: str | int) -> ParseError:
        return ParseError(self._source, self.line(*place), cause, "fix it and run `hive policy check`")

    def line(self, *place: str | int) -> int | None:
        """The line of a key, or of a key in the nth `[[table]]`."""
        keys = [key for key in place if isinstance(key, str)]
        if len(place) > 1 and isinstance(index := place[1], int):
            headers = re.finditer(rf"""(?im)^[ \t]*\[\[[ \t"']*{place[0]}[ \t"']*\]\]""", self._text)
            if header := next(itertools.islice(headers, index, None), None):
                key = (
                    re.compile(rf"""(?im)^[ \t"']*{re.escape(keys[-1]).replace("_", "[-_]?")}[ \t"']*[=.]""").search(
                        self._text, header.end()
                    )
                    if keys[1:]
                    else None
                )
                return self._text.count("\n", 0, (key or header).end()) + 1
        return line_of(self._text, *keys)

    def _document(self, table: dict[str, Any]) -> PolicyDocument:
        fields = self._respelled(table, PolicyDocument)
        for name, shape in (("rules", RuleEntry), ("tests", CaseEntry)):
            if isinstance(entries := fields.get(name), dict):
                raise self.fault(f"write each of the {name} under [[{name}]], with two brackets", name)
            if isinstance(entries, list):
                fields[name] = [
                    self._respelled(one, shape, name, index) if isinstance(one, dict) else one
                    for index, one in enumerate(entries)
                ]
        try:
            return msgspec.convert(fields, PolicyDocument)
        except msgspec.ValidationError as error:
            cause, _, path = str(error).partition(" - at `$")
            place = [int(part) if part.isdecimal() else part for part in re.findall(r"\w+", path)]
            subject = next((f"{part}: " for part in reversed(place) if isinstance(part, str)), "")
            raise self.fault(f"{subject}{cause[0].lower()}{cause[1:]}".replace(" | null", ""), *place) from error

    def _respelled(self, table: dict[str, Any], shape: type[Struct], *place: str | int) -> dict[str, Any]:
        names, fields = {folded(name): name for name in shape.__struct_fields__}, {}
        for key, value in table.items():
            if (name := names.get(folded(key))) is None:
                if place and folded(key) in map(folded, _TOP_LEVEL):
                    raise self.fault(f"{key} belongs at the top of the file, before any table", *place, key)
                hint = nearest(key, names.values(), f"use one of {', '.join(names.values())}")
                raise self.fault(f"{key[:100]} is unknown; {hint}", *place, key)
            if name in fields:
                raise self.fault(f"{name} is given twice, in different spellings", *place, key)
            choices = _CHOICES.get(name, ())
            if choices and (value := str(value).strip().lower()) not in choices:
                raise self.fault(
                    f"{name} cannot be {value[:100]}; {nearest(value, choices, 'use ' + ', '.join(choices))}",
                    *place,
                    key,
                )
            if name == "risk":
                value = [self._risk(one, *place, key) for one in (value if isinstance(value, list) else [value])]
            if name in ("until", "at") and not isinstance(value, str) and getattr(value, "tzinfo", None) is None:
                raise self.fault(f"{name} needs a time and its zone, as in 2027-01-31T18:00:00Z", *place, key)
            fields[name] = value
        return fields

    def _risk(self, given: object, *place: str | int) -> str:
        risks = {folded(risk): risk for risk in get_args(Risk)}
        if folded(text := str(given)[:100]) not in risks:
            hint = nearest(text, risks.values(), f"use {', '.join(risks.values())}")
            raise self.fault(f"there is no risk {text}; {hint}", *place)
        return str(risks[folded(text)])

    def _rule(self, index: int, entry: RuleEntry) -> PolicyRule:
        lists: dict[str, Any] = {
            key: (value,) if isinstance(value := getattr(entry, key), str) else tuple(value or ()) for key in _LISTS
        }
        lists |= {key: tuple(map(str.lower, lists[key])) for key in ("who", "approvers")}
        if entry.approvers and entry.level == "allow":
            raise self.fault("an allow needs no approvers", "rules", index, "approvers")
        until_ms = (
            None if entry.until is None else min(max(round(entry.until.timestamp() * 1000), 0), limits.LATEST_TIME_MS)
        )
        rule = PolicyRule(
            entry.level,
            read_only=entry.read_only,
            destructive=entry.destructive,
            when=entry.when or "",
            until_ms=until_ms,
            reason=entry.reason,
            **lists,
        )
        for key in ("server", "tool", "read_only", "destructive"):
            if getattr(entry, key) is not None and not rule.is_about_tools:
                raise self.fault(
                    f"{key} is for MCP calls, and cannot be in a rule with run, read, write or fetch",
                    "rules",
                    index,
                    key,
                )
        for key, globs in lists.items():
            if cause := next(filter(None, (_glob_fault(key, glob) for glob in globs)), None):
                raise self.fault(f"{key}: {cause}", "rules", index, key)
        try:
            if rule.when:
                conditions.check(rule.when)
        except conditions.ConditionError as error:
            raise self.fault(f"when: {error}", "rules", index, "when") from error
        return rule

    def _require_storable(self, policy: Policy) -> None:
        if len(codec.encode(codec.unshaped(policy))) > _STORED_BYTES:
            raise ParseError(
                self._source,
                None,
                f"its rules take over {_STORED_BYTES >> 10} KiB",
                "split it into policies with different names",
            )


def _glob_fault(key: str, glob: str) -> str | None:
    """Each of these would match nothing, in silence."""
    if key == "run":
        try:
            words = list(shlex.shlex(glob, posix=True, punctuation_chars="|&;<>"))
        except ValueError:
            return f"{glob} has a quote that is not closed"
        if not words or any(re.fullmatch("[|&;<>]+", word) for word in words):
            return f"`{glob}` is not one command; each command of a line is decided by itself"
    elif glob != glob.strip():
        return f'"{glob}" starts or ends with a space'
    elif re.search(r"\{.*,.*\}", glob) or (
        key not in ("read", "write", "who", "approvers") and re.search(r"[,|\s]", glob)
    ):
        return f"give several as a list, not as {glob}"
    elif key == "fetch" and re.search(r"/|^[^:]*:[^:]*$", glob):
        return f"give only the host, such as *.example.com, not {glob}"
    elif key in ("read", "write") and (".." in glob.split("/") or re.match(r"!|\$|~[^/]", glob)):
        return f"{glob} is not a path from the checkout, from ~ or from /"
    elif key == "tool" and glob.startswith("mcp__"):
        return f"give the server and its own name for the tool, not {glob}"
    return None


def as_toml(name: str, policy: Policy, membership: Membership, people: People) -> str:
    """A file that applies unchanged."""
    counts = Counter(member.name.lower() for member in membership.present())
    names = {
        m.key.hex(): m.name
        for m in membership.present()
        if counts[m.name.lower()] == 1 and m.name.lower() not in policy.groups and not people.named(m.name)
    }
    for key, person in ((key, people.name_of(key)) for key in membership.members):
        if people.named(person)[:1] == [key] and person.lower() not in (ADMINS, *policy.groups):
            names[key.hex()] = person
    head: dict[str, Any] = {"name": name, "servers": policy.servers, "personal_servers": policy.personal_servers}
    head |= {key: True for key in ("require_pins", "require_sandbox") if getattr(policy, key)}
    head |= {"audit": policy.audit} if policy.audit != "none" else {}
    head |= {"runners": list(policy.runners)} if policy.runners else {}
    groups = [_setting(group, [names.get(key, key) for key in keys]) for group, keys in policy.groups.items()]
    tables = [tomli_w.dumps(head), *(["[groups]\n" + "".join(groups)] if groups else [])]
    for rule in policy.rules:
        who, approvers = (tuple(names.get(key, key) for key in keys) for keys in (rule.who, rule.approvers))
        fields = codec.unshaped(replace(rule, who=who, approvers=approvers))
        if "until_ms" in fields:
            fields["until"] = datetime.fromtimestamp(fields.pop("until_ms") / 1000, UTC)
        order = sorted(fields, key=lambda key: (key == "reason", key == "level"))
        tables.append("[[rules]]\n" + "".join(_setting(key, fields[key], is_short=True) for key in order))
    return "\n".join(tables)


def _setting(key: str, value: Any, *, is_short: bool = False) -> str:
    """Write a setting on one line."""
    if not isinstance(value, list | tuple):
        return tomli_w.dumps({key: value})
    items = [tomli_w.dumps({"x": item}).removeprefix("x = ").strip() for item in value]
    spelled = items[0] if is_short and len(items) == 1 else f"[{', '.join(items)}]"
    return tomli_w.dumps({key: 0}).removesuffix("0\n") + f"{spelled}\n"
