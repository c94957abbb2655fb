-- One that is under way is also an entry, which is how it reaches the executors.
CREATE TABLE config.rollouts (
    tenant          text COLLATE "C" NOT NULL REFERENCES config.tenants ON DELETE CASCADE,
    rollout_id      text NOT NULL,
    position        bigint GENERATED ALWAYS AS IDENTITY,
    prompt          text,
    flow            text,
    version         integer NOT NULL,
    control_version integer NOT NULL,
    options         json NOT NULL,
    replay_id       text,
    status          text NOT NULL,
    percent         double precision NOT NULL DEFAULT 0,
    reason          text NOT NULL DEFAULT '',
    decisions       jsonb NOT NULL DEFAULT '[]',
    evidence        json,
    weighed         bigint NOT NULL DEFAULT 0,  -- the size of that evidence, which only grows
    timeline        jsonb NOT NULL DEFAULT '[]',
    charted_at      timestamptz,
    created_by      text NOT NULL,
    created_at      timestamptz NOT NULL DEFAULT now(),
    finished_at     timestamptz,
    PRIMARY KEY (tenant, rollout_id)
);
