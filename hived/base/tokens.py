"""Knowing a secret by its look: by its issuer's prefix, or by being random."""

import re

from hived.base.token_rules import find_by_rules

Span = tuple[int, int]
_PREFIXES = (
    "gh[pousr]_|github_pat_|gl(?:pat|dt|rt|ptt|cbt|oas)-|sk-|sk_|[sr]k_(?:live|test)_|whsec_|xox[a-z][-.]|xapp-|lin_(?:api|oauth)_"
    "|ntn_|secret_|private_|hf_|npm_|pypi-|sbp_|sb_secret_|tvly-|pplx-|figd_|fc-|gsk_|xai-|r8_|pcsk_|dop_v1_|doo_v1_|dapi|dckr_pat_"
    "|sntry[su]_|shp(?:at|ca|pa|ss)_|sq0(?:atp|csp)-|pat-(?:na|eu)1-|PMAK-|NRAK-|ATATT|glsa_|glc_|nfp_|napi_|pscale_(?:tkn|pw)_|apify_api_"
    r"|BSA|ctx7sk-|ph[xs]_|re_|rnd_|lsv2_|jina_|nvapi-|tskey-|GOCSPX-|AIza|AKIA|ASIA|SG\.|hv[sbr]\.|dp\.(?:pt|st|sa)\.|ya29\.|ops_|e2b_|bb_live_"
)
_PREFIXED = re.compile(rf"(?<![A-Za-z0-9])(?:{_PREFIXES})(?P<rest>[\w-]{{16,}}(?:\.[\w-]{{8,}})*=*)", re.ASCII)
_SHAPED = re.compile(
    r"(?<![A-Za-z0-9])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"  # a JSON web token
    r"|(?<![\d.])\d{8,10}:AA[\w-]{30,}"  # Telegram
    r"|(?<![\w-])[\w-]{23,28}\.[\w-]{6}\.[\w-]{27,}"  # Discord
    r"|(?<![\w-])pat\w{14}\.[0-9a-f]{64}"  # Airtable
    r"|(?<![\w-])hive1[a-z2-7]{60,}"  # an invite
    r"|(?<=hooks\.slack\.com/services/)[\w/]+",
    re.ASCII,
)
_WORD = re.compile(r"[A-Za-z0-9][A-Za-z0-9_+-]{19,}=*")
_BASE64 = re.compile(r"(?<![\w/.:~-])[A-Za-z0-9+/]{40,}=*(?![\w/.-])")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_REVISION = re.compile(
    r"(?:sha\d+[:=-]|[@#]|/(?:commit|blob|tree|raw|archive|store)/|githubusercontent\.com/[^/]+/[^/]+/|--(?:rev|commit)=)$"
)
"""What comes before a hash that names public content."""
_HASH = re.compile(rf"[0-9a-f]+|{_UUID.pattern}", re.IGNORECASE)
_ONE_SHORT_WORD = re.compile(r"[\w.-]{0,15}")
"""Most texts in events are such names, which are too short for any token."""
_LONG_WORD = re.compile(r"[\w+/-]{12}", re.ASCII)
_IN_URL = re.compile(r"\w://[^/:@\s]{0,256}:([^/\s@]{1,256})@")
_STAND_IN = re.compile(r"[$%<{\[].*|\*+|x+|\.+|pass(word)?|postgres|secret|token", re.IGNORECASE)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[\s\w+/=:,\\]|-(?!----)){32,}(?:-----END [A-Z ]*-----)?"
)
_NAMED = re.compile(
    r"(?:(?:token|secret|passw(?:or)?d|(?:api|access|secret|private)[-_]?key)[\"']? ?[=:] ?[\"']?"
    r"|--(?:token|password|api-key) |\b(?:Bearer|Basic) )([\w+/~-][\w+/.~-]{11,}=*)",
    re.IGNORECASE | re.ASCII,
)
_GIVEN_PASSWORD = re.compile(
    r"""(?:\b(?:\w{0,40}(?:PASSWORD|PASSWD)|MYSQL_PWD|SSHPASS)=|--password[= ]|\b[Pp]assword: """
    r"""|\bmysql\w{0,8} [^;|&\n]{0,200}?(?<!\S)-p|\b(?:sshpass|\w{1,12} login)(?: [^;|&\n]{0,200}?)? -p ?"""
    r"""|\b(?:redis|valkey)-cli(?: [^;|&\n]{0,200}?)? (?:-a|--pass) |\bmongo\w{0,7}(?: [^;|&\n]{0,200}?)? -p """
    r"""|\b(?:sqlcmd|bcp)(?: [^;|&\n]{0,200}?)? -P ?|\bREDISCLI_AUTH="""
    r"""|\bcurl (?:[^;|&\n]{0,200}? )?(?:-u ?|--user )["']?[\w.@-]{1,100}:)["']?([^\s"';|&$`({<\[][^\s"';|&`]{5,200})"""
)
"""A command's flag or variable says that this is one, so it need not be long."""
_ALONE = re.compile(r"(?<![\w/.+-])(?:[A-Za-z0-9]{28,}|[A-Za-z0-9][A-Za-z0-9+/]{39,}=*)(?![\w/+-]|\.\w)", re.ASCII)
_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")


def find_tokens(text: str) -> list[Span]:
    """Where each is in a setting's value, the last first. None overlaps another."""
    spans = _issued(text) + [match.span() for match in _BASE64.finditer(text) if _is_random_in_both_cases(match[0])]
    for match in _WORD.finditer(text):
        is_revision = _REVISION.search(text, max(0, match.start() - 200), match.end() - len(match[0]))
        is_hash = re.match(r"(?:sha\d+-)|[0-9a-f]+(?:-|$)|[0-9a-z]{32}-", match[0])
        if not (is_revision and is_hash) and (_has_random_run(match[0]) or _is_key_in_url(text, match)):
            spans.append(match.span())
    return _merged(spans)


def find_in_text(text: str) -> list[Span]:
    """The same for any text, in which a hash or an id is far likelier than a secret that nothing marks as one."""
    if _ONE_SHORT_WORD.fullmatch(text):
        return []
    spans = [match.span(1) for match in _IN_URL.finditer(text) if not _STAND_IN.fullmatch(match[1])]
    if re.search("(?i)pass|sql|login|curl|redis|valkey|mongo|bcp", text):
        spans += [match.span(1) for match in _GIVEN_PASSWORD.finditer(text) if _is_password(match[1])]
    if _LONG_WORD.search(text):
        spans += _issued(text) + [match.span() for match in _PRIVATE_KEY.finditer(text)]
        spans += [match.span(1) for match in _NAMED.finditer(text) if _is_value(match[1])]
        spans += [match.span() for match in _ALONE.finditer(text) if _is_random_in_both_cases(match[0])]
    return _merged(spans)


def _issued(text: str) -> list[Span]:
    spans = [match.span() for match in _SHAPED.finditer(text) if re.search(r"[A-Z\d]", match[0])]
    spans += [match.span() for match in _PREFIXED.finditer(text) if _is_issued(match["rest"])]
    if any(_has_random_run(word[0]) and not _HASH.fullmatch(word[0]) for word in _WORD.finditer(text)):
        spans += [(start, end) for start, end in find_by_rules(text) if not _HASH.fullmatch(text[start:end])]
    return spans


def _is_password(word: str) -> bool:
    """Plain words, code and stand-ins are left, since they are far likelier."""
    return (
        bool(re.search(r"\d", word) and re.search("[A-Za-z]", word))
        and not re.search(r"[(\[]|^/", word)
        and not _STAND_IN.fullmatch(word)
    )


def _is_value(word: str) -> bool:
    """Whether what follows a secret's name is one, and not code, a path or words."""
    return bool(re.search(r"\d", word)) and _is_random(re.sub(r"[\W_]", "", word), 0.3) and not word.startswith("/")


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged[::-1]


def _is_issued(rest: str) -> bool:
    """What follows a prefix, unless that is words, as in `secret_manager_project_name`."""
    return bool(re.search(r"\d|[a-zA-Z][A-Z]", rest))


def _has_random_run(word: str) -> bool:
    runs = re.split("[-_+=]", word)
    if any(len(run) >= 32 and re.search(r"\d.*\d", run) and not run.isdigit() for run in runs):
        return True
    return any(len(run) >= 20 and _is_random(run, 0.3) for run in runs) or (
        len(word) >= 24 and _is_random_in_both_cases(word)
    )


def _is_random(run: str, parts_a_character: float) -> bool:
    """Names change between capitals, small letters and digits once in a word, and random text every few characters."""
    return len(_PARTS.findall(run)) >= parts_a_character * len(run)


def _is_random_in_both_cases(word: str) -> bool:
    letters = re.sub(r"[\W_]", "", word)
    return len(re.findall("[A-Z]", letters)) >= len(letters) / 5 and _is_random(letters, 0.33)


def _is_key_in_url(text: str, match: re.Match[str]) -> bool:
    """Hosted servers give each user an address that has a UUID in it, and ask for nothing else."""
    return bool(_UUID.search(match[0]) and re.search(r"://\S*$", text[max(0, match.start() - 2000) : match.start()]))
