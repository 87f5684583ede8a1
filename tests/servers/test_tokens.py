"""Secrets known by their look alone. Each is made here at random, in its issuer's format."""

import random
import re
import string

import pytest

from hive_protocol.projections.catalog import Definition
from hived.api.errors import HiveError
from hived.govern.servers.definitions import lines
from hived.govern.servers.redaction import Redaction

ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "u": string.ascii_letters + string.digits + "-_",
    "b": string.ascii_letters + string.digits + "+/",
    "x": "0123456789abcdef",
    "d": string.digits,
    "C": string.ascii_uppercase + string.digits,
    "l": string.ascii_lowercase + string.digits,
}
UUID = "{x8}-{x4}-{x4}-{x4}-{x12}"
FORMATS = f"""
ghp_{{a36}} github_pat_{{a22}}_{{a59}} glpat-{{u20}} sk-{{a48}} sk-proj-{{u100}} sk-ant-api03-{{u93}}AA
sk-or-v1-{{x64}} sk_live_{{a24}} whsec_{{a32}} xoxb-{{d12}}-{{d13}}-{{a24}} xapp-1-{{C11}}-{{d13}}-{{x64}}
lin_api_{{a40}} ntn_{{a46}} secret_{{a43}} private_{{u22}} hf_{{a34}} npm_{{a36}} pypi-AgEI{{u80}} sbp_{{x40}}
tvly-dev-{{a32}} pplx-{{a48}} figd_{{u40}} fc-{{x32}} gsk_{{a52}} xai-{{a80}} r8_{{a37}} dop_v1_{{x64}} dapi{{x32}}
dckr_pat_{{u27}} sntryu_{{x64}} shpat_{{x32}} sq0atp-{{u22}} pat-na1-{UUID} PMAK-{{x24}}-{{x34}} NRAK-{{C27}}
ATATT3x{{u180}}={{C8}} glsa_{{a32}}_{{x8}} apify_api_{{a36}} ctx7sk-{UUID} phx_{{a43}} re_{{a8}}_{{a24}} BSA{{u28}}
lsv2_pt_{{x32}}_{{x10}} AIza{{u35}} AKIA{{C16}} GOCSPX-{{u28}} ya29.{{u100}} SG.{{u22}}.{{u43}} hvs.{{u90}}
dp.pt.{{a43}} key-{{x32}} pat{{a14}}.{{x64}} {{d10}}:AA{{u33}} M{{a25}}.{{u6}}.{{u38}} eyJ{{u20}}.eyJ{{u60}}.{{u43}}
{{x32}}-us12 {{x32}} {{x64}} {{a32}} {{l40}} {{u43}}
""".split()
POSITIONS = [
    lambda token: Definition("http", url=f"https://mcp.example.com/{token}/mcp"),
    lambda token: Definition("http", url=f"https://mcp.example.com/mcp?k={token}&v=2"),
    lambda token: Definition("http", url=f"https://{token}@mcp.example.com/mcp"),
    lambda token: Definition("http", url="https://mcp.example.com", headers={"X-Tenant": token}),
    lambda token: Definition("stdio", "npx", ("mcp-remote", f"https://example.com/s/{token}")),
    lambda token: Definition("stdio", "server", (token,)),
    lambda token: Definition("stdio", "server", ("--config", f'{{"a":"{token}"}}')),
    lambda token: Definition("stdio", "sh", ("-c", f"server -k {token} --quiet")),
    lambda token: Definition("stdio", "server", env={"SETTING": token}),
]


def made(shape, seed):
    choose = random.Random(f"{shape}{seed}").choices
    return re.sub(r"\{(\w)(\d+)\}", lambda part: "".join(choose(ALPHABETS[part[1]], k=int(part[2]))), shape)


def is_shared(token, definition):
    shared = str(lines(Redaction(definition, (), {}).definition))
    return any(token[start : start + 12] in shared for start in range(len(token) - 11))


def test_no_part_of_a_token_is_shared_from_any_position():
    tokens = [made(shape, seed) for shape in FORMATS for seed in range(12)]
    assert [place(token) for token in tokens for place in POSITIONS if is_shared(token, place(token))] == []


@pytest.mark.parametrize(("shape", "position"), [(UUID, 0), (UUID, 1), ("{b40}", 5), ("{b86}==", 8)])
def test_some_are_known_only_where_they_stand(shape, position):
    assert not any(is_shared(token := made(shape, seed), POSITIONS[position](token)) for seed in range(12))


@pytest.mark.parametrize(
    "word",
    [
        "@modelcontextprotocol/server-sequential-thinking@2025.11.25",
        "awslabs.amazon-bedrock-agentcore-mcp-server@latest",
        "secret_manager_project_configuration",
        "private_repositories_only",
        "Microsoft.DataApiBuilder.McpServerForSqlServer2022",
        "/home/someone/IdeaProjects/MyCompanyBackendService2/target/classes",
        "https://raw.githubusercontent.com/acme/tools/" + "ab12" * 10 + "/server.py",
        "claude-sonnet-4-5-20250929",
        "jdk-21.0.2_13-hotspot-x86_64-unknown-linux-gnu",
        "--enable-features=NetworkServiceInProcess2",
    ],
)
def test_names_are_not_taken_for_tokens(word):
    assert Redaction(definition := Definition("stdio", "server", (word,)), (), {}).definition == definition


def test_a_token_in_place_of_a_name_is_refused():
    with pytest.raises(HiveError, match="name belongs"):
        Redaction(Definition("http", url="https://example.com", auth_token_env=made("ghp_{a36}", 0)), (), {})
