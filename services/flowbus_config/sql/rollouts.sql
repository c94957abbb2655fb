-- name: create
INSERT INTO config.rollouts (
    tenant, rollout_id, prompt, flow, version, control_version, options, replay_id, status,
    created_by
)
SELECT tenant, rollout_id, prompt, flow, version, control_version, options, replay_id, status,
       created_by
FROM json_populate_record(NULL::config.rollouts, $1);

-- name: get
SELECT * FROM config.rollouts WHERE (tenant, rollout_id) = ($1, $2);

-- name: list
SELECT rollout_id, position, prompt, flow, version, control_version, replay_id, status, percent,
       reason, evidence, created_by, created_at, finished_at
FROM config.rollouts
WHERE tenant = $1 AND position < $2
  AND ($3::text IS NULL OR prompt = $3)
  AND ($4::text IS NULL OR flow = $4)
  AND ($5::text IS NULL OR status = $5)
ORDER BY position DESC
LIMIT $6;

-- name: rejection
SELECT CASE WHEN status IN ('rolled_back', 'refused') THEN reason END
FROM config.rollouts
WHERE tenant = $1 AND CASE $2 WHEN 'prompt' THEN prompt ELSE flow END = $3 AND version = $4
ORDER BY position DESC
LIMIT 1;

-- name: note_evidence
-- Reports from several replicas may cross, so only a larger one is taken. The timeline gains a
-- point whenever the rollout has aged by a twentieth, which keeps it short however long that lasts.
UPDATE config.rollouts
SET evidence = $3, weighed = $4,
    (timeline, charted_at) = (
        SELECT CASE WHEN due THEN timeline || ($5::jsonb || jsonb_build_object('percent', percent))
                    ELSE timeline END,
               CASE WHEN due THEN now() ELSE charted_at END
        FROM coalesce($6 OR now() - charted_at > (now() - created_at) / 20, true) AS due
    )
WHERE (tenant, rollout_id) = ($1, $2) AND status = 'canary' AND weighed < $4
RETURNING true;

-- name: evidence
SELECT evidence FROM config.rollouts WHERE (tenant, rollout_id) = ($1, $2) FOR UPDATE;

-- name: decide
UPDATE config.rollouts
SET status = $3, percent = $4, reason = $5, decisions = decisions || $6::jsonb,
    finished_at = CASE WHEN $7 THEN now() END
WHERE (tenant, rollout_id) = ($1, $2);

-- name: delete
DELETE FROM config.rollouts WHERE (tenant, rollout_id) = ($1, $2);
