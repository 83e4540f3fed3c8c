import os
import socket
from typing import Any

from .. import _imports


def get_node_ip_address() -> str:
    return os.environ.get("GYRE_HOST") or socket.gethostbyname(socket.gethostname())


def __getattr__(name: str) -> Any:
    return _imports.attribute(__name__, name)
