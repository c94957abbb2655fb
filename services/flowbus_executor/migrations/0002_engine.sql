-- A run's trace while it is in flight, with a checkpoint of each call that it has made.
CREATE TABLE executor.steps (
    tenant    text COLLATE "C" NOT NULL,
    run_id    text COLLATE "C" NOT NULL,
    execution integer NOT NULL,
    path      text COLLATE "C" NOT NULL,
    place     integer[] NOT NULL,  -- sorts each step after its parent
    step      json NOT NULL,
    value     text,  -- the checkpoint: JSON, as text since a reply may spell out a NUL
    signature text,  -- what a tool or a person was asked, by which a replay finds the answer
    worked    double precision NOT NULL,  -- the run's working seconds when this was written
    PRIMARY KEY (tenant, run_id, execution, path),
    FOREIGN KEY (tenant, run_id, execution) REFERENCES executor.executions ON DELETE CASCADE
);

CREATE TABLE executor.approvals (
    tenant      text COLLATE "C" NOT NULL,
    approval_id text COLLATE "C" NOT NULL,
    position    bigint GENERATED ALWAYS AS IDENTITY,
    run_id      text COLLATE "C" NOT NULL,
    execution   integer NOT NULL,
    flow_id     text NOT NULL,
    step        text NOT NULL,
    message     text,
    tool        text,
    arguments   json,
    status      text NOT NULL DEFAULT 'pending'
                CHECK (status IN ('pending', 'approved', 'rejected', 'timed_out')),
    created_at  timestamptz NOT NULL DEFAULT now(),
    expires_at  timestamptz NOT NULL,
    decided_at  timestamptz,
    decided_by  text,
    verified    boolean,
    note        text,
    PRIMARY KEY (tenant, approval_id),
    FOREIGN KEY (tenant, run_id, execution) REFERENCES executor.executions ON DELETE CASCADE
);

CREATE INDEX approvals_by_run ON executor.approvals (tenant, run_id, execution);
CREATE INDEX approvals_in_order ON executor.approvals (tenant, position);
CREATE INDEX approvals_pending ON executor.approvals (tenant, position) WHERE status = 'pending';

-- Decisions on their way to the audit log, which the config service keeps.
CREATE TABLE executor.unaudited (
    tenant      text NOT NULL,
    approval_id text NOT NULL,
    actor       text NOT NULL,
    verified    boolean NOT NULL,
    details     json NOT NULL,
    PRIMARY KEY (tenant, approval_id)
);

CREATE TABLE executor.conversations (
    tenant          text COLLATE "C" NOT NULL,
    conversation_id text COLLATE "C" NOT NULL,
    position        bigint GENERATED ALWAYS AS IDENTITY,
    context         json,
    created_at      timestamptz NOT NULL DEFAULT now(),
    updated_at      timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, conversation_id)
);

CREATE INDEX conversations_in_order ON executor.conversations (tenant, position);
CREATE INDEX conversations_by_age ON executor.conversations (updated_at);

CREATE TABLE executor.turns (
    tenant          text COLLATE "C" NOT NULL,
    conversation_id text COLLATE "C" NOT NULL,
    number          bigint GENERATED ALWAYS AS IDENTITY,
    run_id          text NOT NULL,
    position        bigint NOT NULL,  -- of its execution
    at              timestamptz NOT NULL DEFAULT now(),
    asked           text NOT NULL,
    answered        text NOT NULL,
    summary         text,  -- stands in for this turn and all before it
    PRIMARY KEY (tenant, conversation_id, number),
    FOREIGN KEY (tenant, conversation_id) REFERENCES executor.conversations ON DELETE CASCADE
);

-- The one run that may speak in a conversation, and what it was asked.
CREATE TABLE executor.speakers (
    tenant          text COLLATE "C" NOT NULL,
    conversation_id text COLLATE "C" NOT NULL,
    run_id          text COLLATE "C" NOT NULL,
    execution       integer NOT NULL,
    asked           text NOT NULL,
    PRIMARY KEY (tenant, conversation_id),
    UNIQUE (tenant, run_id, execution),
    FOREIGN KEY (tenant, conversation_id) REFERENCES executor.conversations,
    FOREIGN KEY (tenant, run_id, execution) REFERENCES executor.executions ON DELETE CASCADE
);

CREATE INDEX executions_waiting_to_speak ON executor.executions (tenant, conversation_id, position)
    WHERE conversation_id IS NOT NULL AND status <> 'done';

CREATE TABLE executor.cached_outputs (
    tenant     text COLLATE "C" NOT NULL,
    key        text COLLATE "C" NOT NULL,
    outcome    json NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, key)
);

CREATE INDEX cached_outputs_by_age ON executor.cached_outputs (expires_at);
