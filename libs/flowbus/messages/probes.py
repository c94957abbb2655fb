"""Probes: real, paid requests that find out what a model can do."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from pydantic import Field

from flowbus.messages.base import Cursor, Event, Limit, ModelId, Name, Page, Problem, Reply, Request
from flowbus.messages.facts import Fact, Size
from flowbus.messages.models import Finding, UnsavedInstance
from flowbus.messages.usage import Usage

Depth = Literal["quick", "deep"]


class ProbeProgress(Reply):
    done: int
    total: int
    current: str | None = Field(description="The capability being tested.")


class Probe(Finding):
    probe_id: UUID
    instance: str
    model: str
    depth: str = Field(description="`quick` or `deep`.")
    status: str = Field(description="`running`, `done` or `error`.")
    error: Problem | None = Field(
        description="Why it stopped early: `provider_error`, `deadline_exceeded`, `token_cap`, "
        "`cancelled` and so on. What it had found by then is kept."
    )
    capabilities: dict[str, Fact] = Field(description="What this probe has found so far.")
    progress: ProbeProgress
    usage: Usage
    started_at: datetime
    finished_at: datetime | None


class ProbeAdvanced(Event, Probe, topic="probe.{probe_id}.progress"):
    """A probe has begun to test another capability, or has ended."""


class StartProbe(Request[Probe], operation="capabilities.probe", role="admin", patience=130):
    """Test a model. A quick probe ends within 90 seconds; a deep one goes on after the reply.

    Asking for a probe that is already running joins it.
    """

    instance: Name
    model: ModelId
    depth: Depth = "quick"
    unsaved: UnsavedInstance | None = Field(None, description="Use this in the instance's place.")
    token_cap: Size = Field(200_000, description="The most tokens to spend, input and output.")
    tools_cap: int = Field(256, ge=1, le=4096, description="The most tools that a deep one tries.")


class GetProbe(Request[Probe], operation="probes.get", role="caller"):
    """Look up a probe and its progress."""

    probe_id: UUID


class ListProbes(Request[Page[Probe]], operation="probes.list", role="caller"):
    """List probes, newest first."""

    instance: Name | None = None
    model: ModelId | None = None
    limit: Limit = 100
    cursor: Cursor = None


class CancelProbe(Request[Probe], operation="probes.cancel", role="admin"):
    """Stop a probe, and keep what it has found."""

    probe_id: UUID
