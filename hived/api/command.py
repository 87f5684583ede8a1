"""How a command is declared. Every `hive` command imports this package, so it imports almost nothing.

A command is a class. Its fields are the arguments, its type parameter is the result, and both ends use it:

    class ShowTodo(Command[Todo], name="todo.show", who=Who.ANYONE):
        id: str

    hive.do(ShowTodo(id="k3x9q2"))                                      # a front end

    @ShowTodo.handler
    async def show(self, caller: Caller, request: ShowTodo) -> Todo:    # a feature
"""

from collections.abc import Awaitable, Callable
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypedDict, TypeVar, dataclass_transform

if TYPE_CHECKING:
    from hived.api.caller import Caller

R = TypeVar("R")
S = TypeVar("S")

REQUEST_BYTES = 40 << 20
DECLARED: dict[str, type["Command[Any]"]] = {}
"""Every command whose module has been imported, by name."""
OPEN_WITHOUT_DAEMON = ("policy check", "policy init", "completion", "mcp serve")
"""The lines that anyone may give, though no command stands behind them."""


class Who(Enum):
    """Who may give a command. This is a guard rail: an agent with a shell runs as its user."""

    ANYONE = auto()
    WRITERS = auto()
    """People, and agents that are not read-only."""
    READERS = auto()
    """People, and read-only agents. Others can do it for themselves."""
    PEOPLE = auto()


class Constraint:
    """A constraint goes in `Annotated`, and holds the arguments of a `msgspec.Meta`, which only the daemon imports."""

    def __init__(self, **limits: Any) -> None:
        self.limits = limits


@dataclass_transform(kw_only_default=True)
class Command(Generic[R]):
    """With a `tool` name, the gateway offers a command to agents, described by its docstring."""

    NAME: ClassVar[str]
    WHO: ClassVar[Who]
    TOOL: ClassVar[str | None]
    ONLY_READS: ClassVar[bool]
    """Whether the command's tool is marked `readOnlyHint`."""
    QUOTES: ClassVar[bool]
    """Whether the result holds other people's words, which the tool labels as data."""
    TYPED: ClassVar[tuple[str, ...]]
    """The words after `hive` that give it, by default those of its name. The guard judges an agent's line by these."""
    RESERVED: ClassVar[tuple[str, ...]]
    """The options of those lines that only a person may give."""

    def __init_subclass__(
        cls,
        *,
        name: str,
        who: Who = Who.PEOPLE,
        tool: str | None = None,
        only_reads: bool = False,
        quotes: bool = False,
        typed: tuple[str, ...] = (),
        reserved: tuple[str, ...] = (),
    ) -> None:
        if name in DECLARED or (tool and any(tool == other.TOOL for other in DECLARED.values())):
            raise TypeError(f"{cls.__name__} takes a name that another command has")
        cls.NAME, cls.WHO, cls.TOOL, cls.ONLY_READS, cls.QUOTES = name, who, tool, only_reads, quotes
        cls.TYPED, cls.RESERVED = typed or (name.replace(".", " "),), reserved
        DECLARED[name] = cls

    def __init__(self, **arguments: Any) -> None:
        """Only what is given is kept and sent. The defaults are the class's attributes."""
        vars(self).update(arguments)

    @classmethod
    def handler(
        cls, method: Callable[[S, "Caller", Self], Awaitable[R]]
    ) -> Callable[[S, "Caller", Self], Awaitable[R]]:
        """Mark the method of a feature that carries this command out."""
        vars(method)["handles"] = cls
        return method

    @classmethod
    def allows(cls, caller: "Caller") -> bool:
        agent = caller.agent
        return not agent or cls.WHO in (Who.ANYONE, Who.READERS if agent.read_only else Who.WRITERS)


class Outcome(TypedDict):
    """The result of a command that has nothing else to return."""

    changed: bool
    notes: list[str]
