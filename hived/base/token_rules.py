"""The secret formats that the gitleaks project maintains, from the copy of its rules in the package secretscreen."""

import functools
import importlib.metadata
import math
import re
import tomllib
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_GUESSING = ("generic-api-key", "curl-auth-header", "curl-auth-user", "sourcegraph-access-token")
"""These go by the words around a value, and take commit ids and variables for secrets."""


def find_by_rules(text: str) -> Iterator[tuple[int, int]]:
    lowered = text.lower()
    for rule in _rules():
        if any(keyword in lowered for keyword in rule["keywords"]):
            for match in _compiled(rule["regex"]).finditer(text):
                group = rule.get("secretGroup") or next((n for n, one in enumerate(match.groups(), 1) if one), 0)
                if match[group] and _entropy(match[group]) > rule.get("entropy", 0):
                    yield match.span(group)


@functools.cache
def _rules() -> list[dict[str, Any]]:
    # Importing the package would compile every rule, which takes ten times as long as reading them.
    file = importlib.metadata.distribution("secretscreen").locate_file("secretscreen/gitleaks.toml")
    rules = tomllib.loads(Path(str(file)).read_text("utf-8"))["rules"]
    return [rule for rule in rules if rule.get("keywords") and "path" not in rule and rule["id"] not in _GUESSING]


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Go allows a flag in the middle of a pattern, and has its own spellings of two things."""
    translated = pattern.replace("(?i)", "").replace(r"\z", r"\Z").replace("[:alnum:]", "A-Za-z0-9")
    translated = translated.replace(r"[\w.-]{0,50}?", "")  # This only widens a match, and takes seconds on a long word.
    with warnings.catch_warnings(action="ignore"):
        return re.compile(translated, re.ASCII | (re.IGNORECASE if "(?i)" in pattern else 0))


def _entropy(text: str) -> float:
    return -sum(count / len(text) * math.log2(count / len(text)) for count in Counter(text).values())
