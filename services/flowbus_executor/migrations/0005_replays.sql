CREATE TABLE executor.replays (
    tenant          text NOT NULL,
    replay_id       text NOT NULL,
    position        bigint GENERATED ALWAYS AS IDENTITY,
    status          text NOT NULL DEFAULT 'running',
    prompt          text,
    flow            text,
    version         integer NOT NULL,
    control_version integer NOT NULL,
    rollout_id      text,
    options         json NOT NULL,
    plans           json NOT NULL,  -- by flow, the digests of the control's and the candidate's
    cases           integer NOT NULL,
    finished        integer NOT NULL DEFAULT 0,
    passed          boolean,
    faults          json NOT NULL DEFAULT '[]',
    turn            integer NOT NULL DEFAULT 0,  -- grows each time that a replica takes it
    held_until      timestamptz NOT NULL DEFAULT now(),
    created_by      text NOT NULL,
    created_at      timestamptz NOT NULL DEFAULT now(),
    finished_at     timestamptz,
    PRIMARY KEY (tenant, replay_id)
);

CREATE INDEX replays_running ON executor.replays (held_until) WHERE status = 'running';

-- A case names the run that holds its input, or holds one itself until it has been tried.
CREATE TABLE executor.replay_cases (
    tenant    text NOT NULL,
    replay_id text NOT NULL,
    number    integer NOT NULL,
    flow      text NOT NULL,
    run_id    text,
    execution integer,
    given     json,
    result    json,
    readings  json,    -- by side; null in a case that is done, if neither side could be run
    changed   text[],  -- null unless both sides are ok
    differs   boolean,
    PRIMARY KEY (tenant, replay_id, number),
    FOREIGN KEY (tenant, replay_id) REFERENCES executor.replays ON DELETE CASCADE
);
