"""Decisions that runs wait for."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from flowbus.messages.base import (
    Cursor,
    DottedName,
    Event,
    JsonObject,
    Limit,
    Name,
    Note,
    Page,
    Reply,
    Request,
    RunId,
)

ApprovalStatus = Literal["pending", "approved", "rejected", "timed_out", "cancelled"]


class Approval(Reply):
    """A question from an approval step, or a call of a tool whose permission is `ask`."""

    approval_id: str
    run_id: str
    execution: int
    flow_id: str
    step: str = Field(description="Its path in the run's trace.")
    message: str | None = Field(description="Null once a run that retains no content has ended.")
    tool: str | None
    arguments: JsonObject | None = Field(description="Exactly what the tool will be given.")
    status: str = Field(
        description="`pending`, `approved`, `rejected`, `timed_out`, or `cancelled` if the run "
        "ended first."
    )
    created_at: datetime
    expires_at: datetime
    decided_at: datetime | None
    decided_by: str | None
    verified: bool | None = Field(description="False if `decided_by` is self-declared.")
    note: str | None


class ListApprovals(Request[Page[Approval]], operation="approvals.list", role="editor"):
    """List approvals, oldest first: by default, those that wait for a decision."""

    status: ApprovalStatus | None = Field("pending", description="Null for all.")
    run_id: RunId | None = None
    flow: DottedName | None = None
    newest_first: bool = False
    limit: Limit = 100
    cursor: Cursor = None


class GetApproval(Request[Approval], operation="approvals.get", role="editor"):
    """Look up an approval."""

    approval_id: Name


class DecideApproval(Request[Approval], operation="approvals.decide", role="editor"):
    """Approve or reject. The first decision stands; another gets a `conflict` that names it."""

    approval_id: Name
    approve: bool
    note: Note = None


class ApprovalChanged(Event, topic="approval.{approval_id}.status"):
    """A run began to wait for a decision, or got one, or ran out of time for it."""

    approval_id: str
    run_id: str
    flow_id: str
    status: str
