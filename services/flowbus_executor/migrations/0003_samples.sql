-- Runs that are judged after their result. The score can't join the outcome, which never changes.
CREATE TABLE executor.samples (
    tenant    text COLLATE "C" NOT NULL,
    run_id    text COLLATE "C" NOT NULL,
    execution integer NOT NULL,
    position  bigint NOT NULL,  -- its execution's
    "case"    json,             -- what the judge is shown; null once it has been judged
    judgement json,
    due_at    timestamptz NOT NULL DEFAULT now(),  -- put off while a replica has it
    claims    integer NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant, run_id, execution),
    FOREIGN KEY (tenant, run_id, execution) REFERENCES executor.executions ON DELETE CASCADE
);
CREATE INDEX samples_waiting ON executor.samples (position) WHERE judgement IS NULL;
