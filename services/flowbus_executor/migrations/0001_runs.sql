-- What runs are pinned to: the flow and prompt versions, whole, so that a run can resume after
-- config has moved on.
CREATE TABLE executor.plans (
    tenant    text NOT NULL,
    digest    text NOT NULL,
    plan      json NOT NULL,
    stored_at timestamptz NOT NULL DEFAULT now(),  -- renewed while it is in use
    PRIMARY KEY (tenant, digest)
);

-- A run is its executions, numbered from 1. They are deleted together, so the primary key is
-- what makes `run_id` an idempotency key.
CREATE TABLE executor.executions (
    tenant          text COLLATE "C" NOT NULL,
    run_id          text COLLATE "C" NOT NULL,
    execution       integer NOT NULL,
    position        bigint GENERATED ALWAYS AS IDENTITY,  -- the order of recording

    flow            text NOT NULL,
    fingerprint     text NOT NULL,  -- equal for requests that are the same
    request         json,
    request_id      text,
    metadata        jsonb NOT NULL,
    conversation_id text,
    trace_id        text,
    traceparent     text,  -- set when it is parked, so that its trace goes on
    retain_content  boolean NOT NULL,

    revision        bigint NOT NULL,
    plan            text,
    flow_version    integer,
    prompt_versions json NOT NULL,
    arm             text,  -- its side of a rollout

    status          text NOT NULL CHECK (status IN ('running', 'waiting', 'done')),
    message         text NOT NULL,     -- the queued message that started it
    carrier         text NOT NULL,     -- the one whose redelivery resumes it
    deliveries      integer NOT NULL,  -- of the carrier, when it was last taken
    turn            integer NOT NULL DEFAULT 1,  -- grows at each takeover, and fences writes
    wake_at         timestamptz,
    joined          boolean NOT NULL DEFAULT false,  -- whether later publishes await its result

    outcome         json,
    steps           json,
    verdict         text,
    error_code      text,
    served_instance text,
    served_model    text,
    attempts        integer,
    input_tokens    bigint,
    output_tokens   bigint,
    cost_usd        double precision,

    queued_at       timestamptz NOT NULL,
    started_at      timestamptz NOT NULL DEFAULT now(),
    finished_at     timestamptz,
    PRIMARY KEY (tenant, run_id, execution)
);

CREATE INDEX executions_by_time ON executor.executions (tenant, started_at, position);
CREATE INDEX executions_in_error ON executor.executions (tenant, started_at, position)
    WHERE error_code IS NOT NULL;
CREATE INDEX executions_by_conversation ON executor.executions (tenant, conversation_id, position)
    WHERE conversation_id IS NOT NULL;
-- Not by status: it looks empty to the planner, who would scan it for every write that checks one.
CREATE INDEX executions_unfinished ON executor.executions (status, started_at)
    WHERE finished_at IS NULL;
CREATE INDEX executions_to_wake ON executor.executions (wake_at) WHERE wake_at IS NOT NULL;

-- Publishes of a `run_id` that started no execution, and which one answered each. Without this, a
-- redelivery could not be told from a new publish.
CREATE TABLE executor.repeats (
    tenant     text COLLATE "C" NOT NULL,
    run_id     text COLLATE "C" NOT NULL,
    message    text NOT NULL,
    execution  integer NOT NULL,
    request_id text,
    conflict   json,  -- the result that it got instead, if it was another request
    PRIMARY KEY (tenant, run_id, message),
    FOREIGN KEY (tenant, run_id, execution) REFERENCES executor.executions ON DELETE CASCADE
);
