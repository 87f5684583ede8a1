import pytest

from hive_protocol.projections.catalog import Definition
from hived.clients.manifests.references import REFERENCE, rewrite
from hived.govern.servers.definitions import lines
from hived.govern.servers.redaction import Redaction

GITHUB = "ghp_" + "a1B2" * 9


def stdio(*args, **env):
    return Definition("stdio", "server", args, env)


def http(url="https://example.com/mcp", **headers):
    return Definition("http", url=url, headers=headers)


@pytest.mark.parametrize(
    ("definition", "secret"),
    [
        (stdio(API_KEY="hunter22"), "hunter22"),
        (stdio(dbPassword="pa$$ word"), "pa$$ word"),
        (stdio(ANYTHING=GITHUB), GITHUB),
        (stdio(DATABASE_URL="postgres://app:hun@ter@db/app"), "hun@ter"),
        (stdio(HEADERS='{"Authorization": "Bearer hunter22", "Version": "2"}'), "hunter22"),
        (stdio(CONFIG='{"apiKey":"hunter22"}'), "hunter22"),
        (stdio("--api-key", "hunter22"), "hunter22"),
        (stdio("--access-token=hunter22"), "hunter22"),
        (stdio("-e", "SLACK_TOKEN=hunter22", "image"), "hunter22"),
        (stdio("--header", "X-Api-Key: hunter22"), "hunter22"),
        (stdio("--header", "Authorization: Bearer hunter22"), "hunter22"),
        (stdio("-c", "TOKEN=hunter22 exec server --verbose"), "hunter22"),
        (stdio("-c", "server --password hunter22"), "hunter22"),
        (stdio("hunter22hunter22", "--token", "hunter22hunter22"), "hunter22hunter22"),
        (http("https://example.com/mcp?a=1&api_key=hunter22&b=2"), "hunter22"),
        (http("https://user:hunter22@example.com/mcp"), "hunter22"),
        (http("https://example.com/s/" + "9fQ2" * 10 + "/mcp"), "9fQ2" * 10),
        (http(Authorization="Bearer hunter22"), "hunter22"),
        (http(**{"X-Auth-Token": "hunter22"}), "hunter22"),
    ],
)
def test_a_secret_is_replaced_by_a_reference_that_gives_it_back(definition, secret):
    redaction = Redaction(definition, (), {})
    values = {kept.name: kept.value for kept in redaction.kept}
    assert secret not in str(lines(redaction.definition))
    assert (
        rewrite(redaction.definition, lambda f, k, text: REFERENCE.sub(lambda m: values[m["name"]], text)) == definition
    )


@pytest.mark.parametrize(
    "definition",
    [
        stdio("-y", "@scope/server-token-counter@1.2.3", "--max-tokens", "4096", "--no-auth", "."),
        stdio("run", "image@sha256:" + "ab12" * 16, "git+https://example.com/repo@" + "ab12" * 10),
        stdio("--key-file", "/etc/app/key.pem", TOKEN_PATH="/run/token", USE_AUTH="true", AUTHOR="someone"),
        stdio("-e", "GITHUB_TOKEN", "--token", "${TOKEN}", API_KEY="${API_KEY}", PASSWORD="${PASSWORD:-}"),
        http("https://example.com:8443/mcp?client=editor", Authorization="Bearer ${TOKEN}", Accept="text/plain"),
    ],
)
def test_what_is_no_secret_is_shared_as_it_is(definition):
    assert Redaction(definition, (), {}).definition == definition


def test_a_secret_default_a_stored_value_and_a_named_one_are_kept():
    definition = stdio("--tenant", "acme", "open-sesame", TOKEN="${TOKEN:-hunter22}")
    redaction = Redaction(definition, ["tenant"], {"open-sesame": "DOOR"})
    assert redaction.definition == stdio("--tenant", "${TENANT}", "${DOOR}", TOKEN="${TOKEN}")


def test_a_placeholder_becomes_a_reference_with_no_value():
    (kept,) = Redaction(stdio(API_KEY="<your key>"), (), {}).kept
    assert (kept.name, kept.value) == ("API_KEY", None)
