"""The errors for the names and arguments of Ray's that this package lacks."""

from collections.abc import Mapping
from typing import Any, NoReturn

SEE_DOCS = "docs/ray.md lists what works, and GYRE_RAY=0 in a job's environment lets it import an installed Ray"


class LackingError(AttributeError):
    """A name that Ray has. It is an AttributeError so that hasattr works."""


def name(owner: str, attribute: str, instead: Mapping[str, str] | None = None) -> NoReturn:
    """Is the body of the __getattr__ of a class. instead has advice by name."""
    if attribute.startswith("_"):
        raise AttributeError(f"{owner} has no attribute {attribute!r}")
    raise LackingError(describe(f"{owner}.{attribute}", (instead or {}).get(attribute)))


def describe(what: str, advice: str | None) -> str:
    return f"Gyre has no {what}: {advice or SEE_DOCS}"


def arguments(function: str, advice: str | None = None, /, **given: Any) -> None:
    """Refuses each of the arguments that is not None or False."""
    for argument, value in given.items():
        if value is not None and value is not False:
            raise NotImplementedError(describe(f"argument {argument} of {function}", advice or "leave it out"))
