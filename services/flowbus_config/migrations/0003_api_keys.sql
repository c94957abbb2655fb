-- Every key ever made. Those in force are also config entries, which is what replicas check.
CREATE TABLE config.api_keys (
    key_id     text PRIMARY KEY,
    position   bigint GENERATED ALWAYS AS IDENTITY,
    tenant     text COLLATE "C" REFERENCES config.tenants ON DELETE CASCADE,  -- null for an operator
    hash       text NOT NULL UNIQUE,  -- kept after a revocation, so that bootstrap can't revive it
    owner      text NOT NULL,
    role       text NOT NULL,
    created_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz,
    revoked_at timestamptz,
    CHECK ((tenant IS NULL) = (role = 'operator'))
);
CREATE INDEX ON config.api_keys (tenant, position);
