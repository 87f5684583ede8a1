"""A definition laid out for a person who has to judge it."""

import difflib
import shlex

from hive_protocol.projections.catalog import Definition, Sandbox

_COMPARISONS = 1_000_000


def lines(definition: Definition) -> list[str]:
    oauth = definition.oauth
    fields = [
        ("runs" if definition.transport == "stdio" else f"dials ({definition.transport})", definition.target()),
        ("in", definition.cwd),
        *(("env", f"{name}={shlex.quote(value)}") for name, value in sorted(definition.env.items())),
        *(("header", f"{name}: {value}") for name, value in sorted(definition.headers.items())),
        ("bearer token", definition.auth_token_env and f"${{{definition.auth_token_env}}}"),
        ("oauth client", oauth and oauth.client_id),
        ("oauth secret", oauth and oauth.client_secret),
        ("oauth scopes", oauth and " ".join(oauth.scopes)),
        ("oauth redirect", oauth and oauth.redirect_uri),
        *sandbox_fields(definition.sandbox),
        ("autoload", definition.autoload and "yes"),
        ("runtimes", ", ".join(definition.allowed_in_runtimes)),
        ("timeout", definition.timeout_s and f"{definition.timeout_s} s"),
    ]
    # One field is one line, so that a value cannot pose as further fields.
    return [f"{label}: {value}".replace("\n", "\\n") for label, value in fields if value]


def sandbox_fields(sandbox: Sandbox | None) -> list[tuple[str, str]]:
    if sandbox is None:
        return []
    return [
        ("sandbox", "writes its caller's folder and a cache of its own, and sees no more of your home folder"),
        *(("also writes", path) for path in sandbox.write),
        *(("also reads", path) for path in sandbox.read),
        *(("reaches", host) for host in sandbox.hosts or ["no host"]),
    ]


def diff(old: list[str], new: list[str]) -> str:
    """Every line, marked as kept, removed or added."""
    if len(old) * len(new) > _COMPARISONS:  # the search for what is kept takes quadratic time
        return "\n".join([*(f"- {line}" for line in old), *(f"+ {line}" for line in new)])
    matcher, marked = difflib.SequenceMatcher(a=old, b=new, autojunk=False), []
    for action, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if action != "equal":
            marked += [f"- {line}" for line in old[old_start:old_end]]
        marked += [f"{' ' if action == 'equal' else '+'} {line}" for line in new[new_start:new_end]]
    return "\n".join(marked)


def difference(old: Definition, new: Definition) -> str:
    return diff(lines(old), lines(new))
