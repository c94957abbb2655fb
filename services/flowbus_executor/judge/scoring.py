"""Putting one answer before a judge, and turning what it says into scores."""

import functools
from collections.abc import Awaitable, Callable
from statistics import fmean
from typing import Any

from pydantic import BaseModel

from flowbus._internal import wire
from flowbus.messages.base import JsonObject
from flowbus.messages.judge import Judgement
from flowbus_flows import InvalidInput, Schema, UnusableReply, read_reply
from flowbus_llm import CallError, ChatReply, ChatRequest, Message, Output, Route, UserMessage

CHECKS_WEIGHT, JUDGE_WEIGHT = 0.4, 0.6
POOR_BELOW, WARN_BELOW = 0.5, 0.75
INVENTED_CLAIM_CAP = 2

_ATTEMPTS = 2
_MAX_REMARKS, _MAX_REMARK = 20, 1000

Ask = Callable[[str, Route, ChatRequest], Awaitable[ChatReply]]
"""Makes a model call. The name is the same whenever a resumed run comes to the same call."""
Prompts = Callable[[str, JsonObject], str]
"""Renders a registry prompt."""


class Case(BaseModel):
    """All that a judge is shown, and how the flow's own checks came out."""

    instance: str
    model: str
    request: Any
    answer: Any
    rubric: str = ""
    sources: Any = None
    checks: dict[str, bool] = {}


async def score(case: Case, prompts: Prompts, ask: Ask, name: str = "judge") -> Judgement:
    """A judge that fails gives no score, rather than a low one."""
    try:
        return _judgement(case, await _hear(case, prompts, ask, name))
    except (CallError, InvalidInput) as error:
        return unscored(case, str(error))
    except UnusableReply as error:
        return unscored(case, f"the judge's reply can't be used: {error}")


def unscored(case: Case, cause: str) -> Judgement:
    error = cause[:_MAX_REMARK]
    return Judgement(instance=case.instance, model=case.model, checks=case.checks, error=error)


async def _hear(case: Case, prompts: Prompts, ask: Ask, name: str) -> JsonObject:
    has_sources = case.sources is not None
    schema = _schema(has_sources)
    system = prompts("engine.judge", {"rubric": case.rubric, "has_sources": has_sources})
    described = prompts("engine.output_format", {"schema": wire.dump(schema.document).decode()})
    output = Output(schema.document, described)
    shown = {"request": case.request, **({"sources": case.sources} if has_sources else {})}
    question = UserMessage(text=wire.dump(shown | {"answer": case.answer}).decode())
    messages, errors = list[Message]([question]), list[str]()
    for attempt in range(1, _ATTEMPTS + 1):
        request = ChatRequest(system=system, messages=messages, output=output)
        reply = await ask(f"{name}.{attempt}", Route(case.instance, case.model), request)
        if reply.finish in ("truncated", "refused"):
            raise UnusableReply(f"it was {reply.finish}")
        try:
            return dict(read_reply(reply.text, schema))
        except UnusableReply as unusable:
            errors = unusable.errors
        repair = prompts("engine.repair", {"errors": errors, "structured": True})
        messages = [question, reply.message, UserMessage(text=repair)]
    raise UnusableReply(*errors)


def _judgement(case: Case, heard: JsonObject) -> Judgement:
    claims = _remarks(heard.get("unsupported_claims", []))
    quality, faithfulness = _share(heard["score"]), None
    if case.sources is not None:
        faithfulness = _share(min(heard["faithfulness"], INVENTED_CLAIM_CAP if claims else 5))
    # The lower of the two: good writing doesn't make up for invention, nor truth for irrelevance.
    judged = quality if faithfulness is None else min(quality, faithfulness)
    ruled = fmean(case.checks.values()) if case.checks else judged
    overall = round(CHECKS_WEIGHT * ruled + JUDGE_WEIGHT * judged, 6)
    return Judgement(
        instance=case.instance,
        model=case.model,
        overall=overall,
        grade=_grade(overall),
        checks=case.checks,
        quality=quality,
        faithfulness=faithfulness,
        faults=_remarks(heard["faults"]),
        unsupported_claims=claims,
    )


def _share(mark: int) -> float:
    return (mark - 1) / 4


def _grade(overall: float) -> str:
    return "poor" if overall < POOR_BELOW else "warn" if overall < WARN_BELOW else "good"


def _remarks(remarks: list[str]) -> list[str]:
    return [remark[:_MAX_REMARK] for remark in remarks if remark.strip()][:_MAX_REMARKS]


@functools.cache
def _schema(has_sources: bool) -> Schema:
    """Each list stands before its mark, so that the model has looked for faults when it scores."""
    remarks = {"type": "array", "items": {"type": "string"}}
    mark = {"type": "integer", "enum": [1, 2, 3, 4, 5]}
    members = {"faults": remarks, "score": mark}
    if has_sources:
        members |= {"unsupported_claims": remarks, "faithfulness": mark}
    closed = {"required": list(members), "additionalProperties": False}
    return Schema({"type": "object", "properties": members, **closed})
