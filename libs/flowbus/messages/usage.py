"""What calls used and cost. What a provider didn't report is null, never zero."""

from typing import TypeVar

from pydantic import Field

from flowbus.messages.base import Reply

_Amount = TypeVar("_Amount", int, float)


class Usage(Reply):
    """Tokens and cost, summed over calls."""

    input_tokens: int | None = Field(default=None, ge=0, description="Cached tokens included.")
    output_tokens: int | None = Field(default=None, ge=0, description="Reasoning included.")
    cache_read_tokens: int | None = Field(default=None, ge=0)
    cache_write_tokens: int | None = Field(default=None, ge=0)
    reasoning_tokens: int | None = Field(default=None, ge=0)
    cost_usd: float | None = Field(default=None, ge=0, allow_inf_nan=False)

    def __add__(self, other: "Usage") -> "Usage":
        """A total with an unknown term is unknown. The breakdowns sum what was reported."""
        if self is NO_USAGE:
            return other
        return Usage(
            input_tokens=_total(self.input_tokens, other.input_tokens),
            output_tokens=_total(self.output_tokens, other.output_tokens),
            cache_read_tokens=_reported(self.cache_read_tokens, other.cache_read_tokens),
            cache_write_tokens=_reported(self.cache_write_tokens, other.cache_write_tokens),
            reasoning_tokens=_reported(self.reasoning_tokens, other.reasoning_tokens),
            cost_usd=_total(self.cost_usd, other.cost_usd),
        )


NO_USAGE = Usage(input_tokens=0, output_tokens=0, cost_usd=0.0)
"""The start of a sum, and what a request costs that the provider turned away."""
UNKNOWN_USAGE = Usage()


class ContextUse(Reply):
    """The input of the latest request against the model's window."""

    input_tokens: int | None = Field(default=None, description="Cached tokens included.")
    window: int | None = None


def _total(left: _Amount | None, right: _Amount | None) -> _Amount | None:
    return None if left is None or right is None else left + right


def _reported(left: int | None, right: int | None) -> int | None:
    return None if left is None and right is None else (left or 0) + (right or 0)
