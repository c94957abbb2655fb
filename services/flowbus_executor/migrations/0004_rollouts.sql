-- What the sequential test remembers of each rollout that is under way. Config has the rest.
CREATE TABLE executor.rollouts (
    tenant     text NOT NULL,
    rollout_id text NOT NULL,
    evidence   json NOT NULL,
    weighings  bigint NOT NULL,  -- grows with each write, for compare-and-set
    PRIMARY KEY (tenant, rollout_id)
);

-- What was measured of a run in a rollout: numbers alone, so it holds no content. A row outlasts
-- its weighing, until the rollout ends, so that a run that is announced twice counts once.
CREATE TABLE executor.rollout_runs (
    tenant     text COLLATE "C" NOT NULL,
    rollout_id text NOT NULL,
    run_id     text COLLATE "C" NOT NULL,
    execution  integer NOT NULL,
    part       text NOT NULL,  -- 'outcome', or 'score' for a judge's that came afterwards
    position   bigint GENERATED ALWAYS AS IDENTITY,
    arm        text NOT NULL,
    turn       integer NOT NULL,
    readings   json NOT NULL,
    weighed    boolean NOT NULL DEFAULT false,
    PRIMARY KEY (tenant, rollout_id, run_id, execution, part)
);

CREATE INDEX rollout_runs_to_weigh ON executor.rollout_runs (tenant, rollout_id, position)
    WHERE NOT weighed;
