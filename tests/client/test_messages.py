import json

from pydantic.json_schema import models_json_schema

from flowbus import RunResult, messages


def test_replies_tolerate_new_fields_and_new_values_but_for_the_verdict():
    replies = [request.reply_type() for request in messages.operations().values()]
    models = dict.fromkeys([*replies, *messages.events().values(), RunResult])
    _, schema = models_json_schema([(model, "validation") for model in models])
    closed = {
        name
        for model in schema["$defs"].values()
        for name, field in model["properties"].items()
        if '"enum"' in json.dumps(field) or '"const"' in json.dumps(field)
    }
    assert closed == {"verdict"}
    assert all(model["additionalProperties"] for model in schema["$defs"].values())


def test_no_operation_between_services_is_among_the_public_ones():
    assert {request.scope for request in messages.operations().values()} == {"api", "admin"}
