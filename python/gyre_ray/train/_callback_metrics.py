"""The metrics argument of the frameworks' callbacks."""

from collections.abc import Mapping
from typing import Any

Selection = str | list[str] | dict[str, str] | None


def select(logs: Mapping[str, Any], selection: Selection) -> dict[str, Any]:
    """Returns all of the logs, or those named. A dict maps the name to report to the name in the logs."""
    if selection is None:
        return dict(logs)
    if isinstance(selection, str):
        selection = [selection]
    names = selection if isinstance(selection, dict) else {name: name for name in selection}
    if missing := [name for name in names.values() if name not in logs]:
        raise KeyError(f"the callback is to report {missing}, but the metrics are {list(logs)}")
    return {reported: logs[name] for reported, name in names.items()}
