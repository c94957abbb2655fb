"""Deciding whether a tool may be called, calling it, and finding one among many."""

from flowbus_executor.tools.finding import SEARCH_TOOL, search_tools
from flowbus_executor.tools.permissions import read_arguments, rule
from flowbus_executor.tools.replies import ToolReply
from flowbus_executor.tools.toolbox import Toolbox

__all__ = ["SEARCH_TOOL", "ToolReply", "Toolbox", "read_arguments", "rule", "search_tools"]
