"""No secret enters the log, by any field of any event."""

import pytest
from msgspec import inspect

from hive_protocol.projections import VOCABULARIES
from hived.api.errors import HiveError
from hived.base.tokens import find_in_text
from tests.support.todos import add

TOKEN = "ghp_" + "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dE3fG5"


def filled(kind, text):
    """A value of a type, with some text wherever one fits."""
    match kind:
        case inspect.Metadata():
            return filled(kind.type, text)
        case inspect.StrType() | inspect.AnyType():
            return text
        case inspect.StructType():
            return kind.cls(**{field.name: filled(field.type, text) for field in kind.fields})
        case inspect.UnionType():
            return filled(max(kind.types, key=lambda one: isinstance(one, inspect.StrType | inspect.StructType)), text)
        case inspect.VarTupleType() | inspect.ListType():
            return (filled(kind.item_type, text),)
        case inspect.TupleType():
            return tuple(filled(one, text) for one in kind.item_types)
        case inspect.DictType():
            return {filled(kind.key_type, text): filled(kind.value_type, text)}
        case inspect.LiteralType():
            return kind.values[0]
    return {inspect.BytesType: bytes(34), inspect.NoneType: None, inspect.BoolType: False}.get(type(kind), 1)


def test_every_text_field_of_every_event_is_masked_or_refused(laptop):
    async def screened(core):
        results = []
        for kind in (kind for vocabulary in VOCABULARIES.values() for kind in vocabulary.kinds):
            for field in inspect.type_info(kind).fields:
                setattr(event := filled(inspect.type_info(kind), "plain"), field.name, filled(field.type, f"a {TOKEN}"))
                if TOKEN in repr(event):
                    try:
                        results.append(repr(core.writer.screen(event)))
                    except HiveError as refusal:
                        results.append(refusal.message)
        return results

    results = laptop.inside(screened)
    assert len(results) > 100 and [one for one in results if TOKEN in one] == []


def test_a_vaults_value_stays_out_after_a_restart(laptop):
    laptop.run("secret", "set", "KEY", "--command", "echo correct-$((1 + 1))-horse"), laptop.down()
    laptop.add_server("k", {"command": "true", "env": {"KEY": "${KEY}"}}), laptop.enable("k"), laptop.down()
    add(laptop, f"Rotate correct-2-horse and {TOKEN}")
    assert laptop.last("todo.created").data["title"] == "Rotate ${KEY} and ${SECRET}"
    assert "holds a secret" in laptop.refused("trust", "deny", "git", TOKEN)


@pytest.mark.parametrize(
    ("text", "is_secret"),
    [
        ("psql postgres://app:s3cr3t-pw@db/app", True),
        ("-----BEGIN RSA PRIVATE KEY-----\n" + "MIIE" * 16, True),
        ("curl -H 'Authorization: Bearer 9f8Kq2xLm4Zp7Rt1'", True),
        ("psql postgres://app:${PASSWORD}@db/app", False),
        ("git revert 9cf7aaf1b2c3d4e5f60718293a4b5c6d7e8f9012", False),
        ("--session-id 0b2f6c1e-7d4a-4e9b-8c3f-5a1d2e6f7b80", False),
        ("pytest tests/test_secret_manager_project_name.py::TestTokenRefreshAfterExpiry", False),
    ],
)
def test_what_is_taken_for_a_secret(text, is_secret):
    assert bool(find_in_text(text)) == is_secret


@pytest.mark.parametrize(
    "line",
    [
        "PGPASSWORD={} psql",
        "mysql -uroot -p{}",
        "docker login -u a -p {}",
        "sshpass -p {} ssh a",
        "redis-cli -h db -a {} ping",
        "mongosh -u a -p {}",
        "sqlcmd -U sa -P {}",
        "curl -u admin:{} x",
        "password: {}",
    ],
)
def test_a_password_that_a_command_names_as_one_is_found(line):
    text = line.format("S3cr3tPw99")
    assert [text[start:end] for start, end in find_in_text(text)] == ["S3cr3tPw99"]


def test_an_invite_stays_out_of_the_log(laptop):
    token = laptop.invite(listen="127.0.0.1:0")["token"]
    assert laptop.json("todo", "add", f"Run hive join {token}")["title"] == "Run hive join ${SECRET}"
