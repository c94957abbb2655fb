"""The services that `flowbus serve` can run."""

import importlib
from importlib.util import find_spec
from types import ModuleType

from flowbus import BadRequest
from flowbus_runtime.settings import SERVICES


def require_service(name: str) -> str:
    if name not in SERVICES:
        raise BadRequest(f"there is no service {name!r}; the services are {', '.join(SERVICES)}")
    return name


def why_unavailable(name: str) -> str | None:
    if name == "console" and not find_spec("nicegui"):
        return "the console needs the extra `console`: install flowbus[console]"
    return None


def load_service(name: str) -> ModuleType:
    """The module with the service's `Settings` and `wire`."""
    if reason := why_unavailable(require_service(name)):
        raise BadRequest(reason)
    return importlib.import_module(f"flowbus_{name}.service")
