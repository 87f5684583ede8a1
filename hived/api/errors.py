"""The errors that users see. They cross the control socket as a code, a message and a hint."""

import errno
from collections.abc import Iterable
from typing import NamedTuple


class HiveError(Exception):
    """hive refused, or could not do, what was asked. `hint` says what to do about it."""

    code = "refused"

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def sentence(self) -> str:
        return f"{self.message}; {self.hint}" if self.hint else self.message

    def warning(self, code: str) -> "HiveWarning":
        return HiveWarning(code, self.message, self.hint)


class HiveWarning(NamedTuple):
    """Something that deserves attention. Programs go by `code`, and `hint` says what to do about it."""

    code: str
    message: str
    hint: str = ""

    def sentence(self) -> str:
        return f"{self.message}; {self.hint}" if self.hint else self.message


class ConfirmationError(HiveError):
    """Nothing was done. `preview` says what would be; repeat the call with `yes=True` to do it."""

    code = "confirm"

    def __init__(self, message: str, hint: str = "", preview: str = "") -> None:
        super().__init__(message, hint or "run it again with --yes to confirm")
        self.preview = preview


class CursorError(HiveError):
    """The cursor is from another store, or from before a restore. Read from the start instead."""

    code = "cursor"


class DaemonGoneError(HiveError):
    """The daemon stopped before it answered. A change may or may not have been recorded."""

    code = "gone"


class VersionError(HiveError):
    """Nothing was done, because the daemon runs another version of hive."""

    code = "version"


def from_wire(error: dict[str, str]) -> HiveError:
    if error["code"] == ConfirmationError.code:
        return ConfirmationError(error["message"], error["hint"], error["preview"])
    kind = {kind.code: kind for kind in (CursorError, DaemonGoneError, VersionError)}.get(error["code"], HiveError)
    return kind(error["message"], error["hint"])


def to_wire(error: HiveError) -> dict[str, str]:
    preview = {"preview": error.preview} if isinstance(error, ConfirmationError) else {}
    return {"code": error.code, "message": error.message, "hint": error.hint, **preview}


def sole_error(error: BaseException) -> BaseException:
    """The first failure in a task tree, which is the cause of any others."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def nearest(word: str, known: Iterable[str], otherwise: str) -> str:
    """A hint for a name that is not known."""
    import difflib  # not at the top: every `hive` command imports this module

    by_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word[:200].lower(), by_case, n=1)
    return f"did you mean {by_case[close[0]]}? Otherwise, {otherwise}" if close else otherwise


def from_os(error: OSError) -> HiveError:
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return out_of_files()
    place = f": {error.filename}" if error.filename else ""
    return HiveError(
        f"{(error.strerror or str(error)).lower()}{place}", "check the path, its permissions and the free space"
    )


def out_of_files() -> HiveError:
    import resource

    return HiveError(
        f"hive has run out of open files, of which it may have {resource.getrlimit(resource.RLIMIT_NOFILE)[0]:,}",
        "recycle some sessions or disable some servers, or raise `ulimit -Hn` and run `hive down`",
    )
