"""No content of a file in `.hive/` harms the daemon."""

import json

import pytest

from hived.base.texts import ParseError, parse_json, parse_toml
from hived.govern.files.servers_file import ServersFile
from tests.support.team import until

CONFIGS = {
    "not a regular expression": '[[rules]]\npattern = "a{99999999999}"',
    "is not a regular": '[[rules]]\npattern = "' + "(" * 3000 + ")" * 3000 + '"',
    "characters in all": '[[rules]]\npattern = "' + "a" * 20_000 + '"',
    "over 32 parts": ".".join(["a"] * 30_000) + " = 1",
    "has over 32": "[" + ".".join(['"a"'] * 30_000) + "]",
    "50,000 dots": "".join(f"k{number}.a.a.a.a.a.a.a.a.a.a = 1\n" for number in range(9000)),
    "nested too deeply": "a = " + "[" * 50_000,
    "not valid TOML": "a = " + "9" * 10_000,
    "at a no-break space": "[audit]\r\ncalls =\u00a0'all'",
    "at a left double quotation mark": "[audit]\ncalls = \u201call\u201d",
    "over 1 MiB": "#" * (2 << 20),
    "is unknown": "".join(f"k{number} = 1\n" for number in range(50_000)),
    "64 KiB": '[[mcp_servers]]\nid = "a"\ncommand = "' + "a" * 500_000 + '"',
    "only the first 256": '[[mcp_servers]]\nid = "a"\ncommand = "b"\n' * 300,
}


@pytest.mark.parametrize("cause", CONFIGS)
def test_a_config_is_refused_with_its_cause_and_the_daemon_starts(laptop, cause):
    laptop.down()
    (laptop.checkout / ".hive/config.toml").write_text(CONFIGS[cause])
    laptop.idle()
    assert laptop.warns(cause) and len(laptop.status()["warnings"]) < 25


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("trust.toml", CONFIGS["over 32 parts"], "over 32 parts"),
        ("trust.toml", "[servers.git]\n" + "".join(f't{n} = "deny"\n' for n in range(6000)), "at most 5,000"),
        ("mcp-servers.json", "[" * 100_000, "nested too deeply"),
        ("mcp-servers.json", "/*" * 200_000 + "/", "not valid JSON"),
        (
            "mcp-servers.json",
            json.dumps({"mcpServers": {f"s{n}": {"command": "x"} for n in range(300)}}),
            "256 servers",
        ),
    ],
    ids=range(5),
)
def test_a_live_file_is_refused_with_its_cause(laptop, name, content, cause):
    laptop.idle()
    (laptop.checkout / ".hive" / name).write_text(content)
    until(lambda: laptop.warns(cause))


def test_a_pattern_that_takes_for_ever_costs_only_the_session(laptop, monkeypatch):
    monkeypatch.setattr("hived.work.sessions.rules.PATTERNS_S", 0.5)
    laptop.configure('[[rules]]\npattern = "(.*)*(.*)*!"')
    assert "simplify them" in laptop.refused("session", "new", "chat", "--here")


def test_a_file_with_an_error_is_parsed_once(laptop, monkeypatch):
    parsed, parse = [], ServersFile.parse
    monkeypatch.setattr(ServersFile, "parse", lambda *words: parsed.append(1) or parse(*words))
    laptop.idle()
    (laptop.checkout / "saved").write_text("// ours\n{oops")
    (laptop.checkout / "saved").replace(laptop.checkout / ".hive/mcp-servers.json")
    until(lambda: laptop.status()["errors"])
    laptop.enable("git")
    laptop.idle()
    assert len(parsed) == 1


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('{"a": "//b", /* "c": 1, */ "d": [1, 2, /**/], } // e', {"a": "//b", "d": [1, 2]}),
        ('{"a": "b\\", ]", "c": "/*"}', {"a": 'b", ]', "c": "/*"}),
        ('// big\n{"a": "' + "b" * 300_000 + '",}', {"a": "b" * 300_000}),
    ],
    ids=range(3),
)
def test_comments_and_trailing_commas_are_read(text, value):
    assert parse_json(text, "file") == value


def test_json5_is_read_and_dots_in_text_are_no_keys():
    assert parse_json("{a: 'http://b', c: 0x10}", "file") == {"a": "http://b", "c": 16}
    dots = ".".join("a" * 40)
    toml = f'# {dots}\nb = \'{dots}\'\nc = """\n"{dots}\n"""\nd = "\\"{dots}"'
    assert parse_toml(toml, "file") == {"b": dots, "c": f'"{dots}\n', "d": f'"{dots}'}


def test_a_key_that_is_given_twice_is_refused_with_its_line():
    assert parse_json('{"a": [1], "//": 1, "//": 2, a: [ 1 ]}', "file")["a"] == [1]
    with pytest.raises(ParseError, match='line 3: "b" is given twice'):
        parse_json('[{"é": {\n"b": 1,\n\'b\': 2}}]', "file")
    with pytest.raises(ParseError, match="line 2: it is not valid JSON"):
        parse_json('{"a":\n oops}', "file")


def test_a_warning_has_a_code_a_message_and_a_hint(laptop):
    laptop.run("policy", "init")
    (warning,) = (status := laptop.status())["warning_details"]
    assert (warning["code"], warning["hint"]) == ("policy-file", "an admin can run `hive policy apply`")
    assert status["warnings"] == [f"{warning['message']}; {warning['hint']}"]
