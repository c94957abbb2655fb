"""Limits on how fast and how much a tenant spends on models, and what it has spent."""

from datetime import date, datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from flowbus.messages.base import (
    Confirmation,
    Cursor,
    DottedName,
    ExpectedVersion,
    Limit,
    Name,
    Page,
    Reply,
    Request,
    Strict,
)

Count = Annotated[int, Field(ge=1, le=10**12)]
Dollars = Annotated[float, Field(ge=0, le=10**9)]
Scope = Annotated[
    Name | None, Field(description="A provider instance; by default, the whole tenant.")
]
Dimension = Literal["day", "flow", "version", "instance", "model", "purpose"]


class BudgetLimits(Strict):
    """What is left out has no limit. Days and months are those of UTC."""

    requests_per_minute: Count | None = None
    tokens_per_minute: Count | None = None
    concurrent_calls: Count | None = None
    usd_per_day: Dollars | None = None
    usd_per_month: Dollars | None = None
    allow_unpriced: bool = Field(
        False, description="Let a model without a price be called, though money is limited."
    )
    max_wait_seconds: float | None = Field(
        None, gt=0, le=86400, description="A call that is delayed longer fails as `rate_limited`."
    )


class Budget(Reply):
    instance: str | None = Field(description="Null for the whole tenant's.")
    version: int
    requests_per_minute: int | None
    tokens_per_minute: int | None
    concurrent_calls: int | None
    usd_per_day: float | None
    usd_per_month: float | None
    allow_unpriced: bool
    max_wait_seconds: float | None
    updated_by: str
    updated_at: datetime


class ChangedBudget(Budget, Confirmation):
    """A budget, and which replicas hold calls to it."""


class PutBudget(BudgetLimits, Request[ChangedBudget], operation="budgets.put", role="admin"):
    """Set or replace all the limits of the tenant, or of one instance. A call must fit both."""

    instance: Scope = None
    expected_version: ExpectedVersion = None

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        rates = (self.requests_per_minute, self.tokens_per_minute, self.concurrent_calls)
        if all(limit is None for limit in (*rates, self.usd_per_day, self.usd_per_month)):
            raise ValueError("give at least one limit; budgets.delete lifts them all")
        return self


class GetBudget(Request[Budget], operation="budgets.get", role="editor"):
    """The limits of the tenant, or of one instance."""

    instance: Scope = None


class ListBudgets(Request[Page[Budget]], operation="budgets.list", role="editor"):
    """List budgets, the tenant's own first."""

    limit: Limit = 100
    cursor: Cursor = None


class DeleteBudget(Request[Confirmation], operation="budgets.delete", role="admin"):
    """Lift the limits of the tenant, or of one instance."""

    instance: Scope = None
    expected_version: ExpectedVersion = None


class BudgetUse(Reply):
    """How much of a budget is taken."""

    budget: Budget
    usd_today: float = Field(description="Estimates for calls with an unknown cost included.")
    usd_this_month: float
    usd_reserved: float = Field(description="The most that the calls under way can cost.")
    requests_last_minute: int | None = Field(description="Null unless the budget has a rate.")
    tokens_last_minute: int | None
    calls_under_way: int
    calls_waiting: int


class GetBudgetStatus(Request[Page[BudgetUse]], operation="budgets.status", role="editor"):
    """Every budget of the tenant, with how much of it is taken."""


class UsageRow(Reply):
    """The model calls that share the fields that were grouped by. The other fields are null."""

    day: date | None = None
    flow: str | None = None
    version: int | None = Field(None, description="The flow's.")
    instance: str | None = None
    model: str | None = None
    purpose: str | None = Field(None, description="Such as `flow`, `judge`, `ingest` or `probe`.")
    calls: int
    input_tokens: int | None = Field(description="Of the calls that reported it; null if none did.")
    output_tokens: int | None
    cost_usd: float | None = Field(description="Of the calls with a known cost; null if none has.")
    unpriced_calls: int = Field(description="Calls to a model without a price.")
    unreported_calls: int = Field(description="Calls that broke off, or reported no token counts.")
    estimated_usd: float = Field(description="What budgets were charged for the unreported calls.")


class UsageReport(Page[UsageRow]):
    since: date
    until: date
    total: UsageRow = Field(description="Over all pages.")


class GetUsage(Request[UsageReport], operation="usage.get", role="editor"):
    """Report calls, tokens and cost. A call shows here within a second of its end."""

    by: list[Dimension] = Field(["day", "flow", "version", "instance"], max_length=6)
    since: date | None = Field(None, description="The first UTC day; by default, 30 days' worth.")
    until: date | None = Field(None, description="The last UTC day; by default, today.")
    flow: DottedName | None = None
    instance: Name | None = None
    limit: Limit = 1000
    cursor: Cursor = None

    @property
    def dimensions(self) -> list[Dimension]:
        """What rows are grouped by. A version means nothing without its flow."""
        return [*self.by, "flow"] if "version" in self.by else self.by

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise ValueError(f"since ({self.since}) is after until ({self.until})")
        return self
