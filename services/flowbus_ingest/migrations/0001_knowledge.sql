CREATE TABLE ingest.kbs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant text NOT NULL,
    name text COLLATE "C" NOT NULL,
    description text NOT NULL,
    settings jsonb NOT NULL,
    rerank jsonb,
    version integer NOT NULL DEFAULT 1,
    updated_by text NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (tenant, name)
);

-- A knowledge base has one live index and, during a rebuild, one more beside it.
CREATE TABLE ingest.indexes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kb_id bigint NOT NULL REFERENCES ingest.kbs ON DELETE CASCADE,
    state text NOT NULL CHECK (state IN ('live', 'building', 'retired')),
    settings jsonb NOT NULL,
    fresh boolean NOT NULL DEFAULT false,
    dimensions integer,
    chunks bigint NOT NULL DEFAULT 0,
    spans bigint NOT NULL DEFAULT 0,
    terms bigint NOT NULL DEFAULT 0,
    error text,
    builder text,
    leased_until timestamptz NOT NULL DEFAULT '-infinity'
);
CREATE UNIQUE INDEX ON ingest.indexes (kb_id, state) WHERE state <> 'retired';
CREATE INDEX ON ingest.indexes (state) WHERE state <> 'live';

-- `position`, `status` and `error` are those of the newest version seen. `live_position` and
-- `metadata` are those of the version that is searchable.
CREATE TABLE ingest.documents (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    kb_id bigint NOT NULL REFERENCES ingest.kbs ON DELETE CASCADE,
    name text COLLATE "C" NOT NULL,
    position bigint[] NOT NULL,
    status text NOT NULL CHECK (status IN ('queued', 'ready', 'failed')),
    error jsonb,
    request_id text,
    object text,
    live_position bigint[],
    metadata jsonb NOT NULL DEFAULT '{}',
    updated_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (kb_id, name)
);
CREATE INDEX ON ingest.documents (object) WHERE object IS NOT NULL;
CREATE INDEX ON ingest.documents USING gin (metadata jsonb_path_ops);

-- Where the queue stood at a delete, so that versions queued before it stay cancelled. The key is
-- a hash, so not even a name is kept.
CREATE TABLE ingest.tombstones (
    tenant text NOT NULL,
    key text NOT NULL,
    position bigint[] NOT NULL,
    PRIMARY KEY (tenant, key)
);

-- One version of a document as one index holds it. Its chunks, vectors and windows are saved as
-- they are made, so work can resume. What a search starts from (postings, sketches, mentions,
-- edges) is written by the transaction that makes it live.
CREATE TABLE ingest.editions (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    document_id uuid NOT NULL REFERENCES ingest.documents ON DELETE CASCADE,
    index_id bigint NOT NULL REFERENCES ingest.indexes ON DELETE CASCADE,
    content text NOT NULL,
    prompt text NOT NULL,
    live boolean NOT NULL DEFAULT false,
    title text,
    packed_text bytea NOT NULL,
    characters integer NOT NULL,
    text_warnings text[] NOT NULL,
    graph_warnings text[] NOT NULL DEFAULT '{}',
    chunks integer NOT NULL,
    spans integer NOT NULL DEFAULT 0,
    terms bigint NOT NULL DEFAULT 0,
    edges integer NOT NULL DEFAULT 0,
    UNIQUE (document_id, index_id, content, prompt)
);
CREATE UNIQUE INDEX ON ingest.editions (document_id, index_id) INCLUDE (id) WHERE live;
CREATE INDEX ON ingest.editions (index_id, id);
ALTER TABLE ingest.editions ALTER packed_text SET STORAGE EXTERNAL;

CREATE TABLE ingest.chunks (
    edition_id bigint NOT NULL REFERENCES ingest.editions ON DELETE CASCADE,
    ordinal integer NOT NULL,
    text text NOT NULL,
    page integer,
    heading text,
    overlap integer NOT NULL,
    PRIMARY KEY (edition_id, ordinal)
);

-- Its `embedding` column is added once pgvector is there: see sql/vectors.sql.
CREATE TABLE ingest.vectors (
    edition_id bigint NOT NULL REFERENCES ingest.editions ON DELETE CASCADE,
    ordinal integer NOT NULL,
    PRIMARY KEY (edition_id, ordinal)
);

CREATE TABLE ingest.windows (
    edition_id bigint NOT NULL REFERENCES ingest.editions ON DELETE CASCADE,
    digest text NOT NULL,
    relations jsonb NOT NULL,
    PRIMARY KEY (edition_id, digest)
);

-- The four tables below are written in bulk, where checking a foreign key for each row would
-- double the cost. A trigger deletes their rows instead. `address` is edition_id << 24 | ordinal.
-- Searches read their indexes alone, which works only on pages that have been vacuumed.

CREATE TABLE ingest.postings (
    index_id bigint NOT NULL,
    edition_id bigint NOT NULL,
    term text COLLATE "C" NOT NULL,
    entries bytea NOT NULL
) WITH (autovacuum_vacuum_insert_scale_factor = 0.02, autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON ingest.postings (index_id, term) INCLUDE (entries);
CREATE INDEX ON ingest.postings (edition_id);

-- The signs of a vector's components. `lot` puts the rows in a fixed, shuffled order to sample.
CREATE TABLE ingest.sketches (
    index_id bigint NOT NULL,
    address bigint PRIMARY KEY,
    lot integer NOT NULL,
    signs bit varying NOT NULL
) WITH (autovacuum_vacuum_insert_scale_factor = 0.02, autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON ingest.sketches (index_id, lot) INCLUDE (address, signs);

-- An entity is the mentions that share its key, so it can't outlive the last of them.
CREATE TABLE ingest.mentions (
    index_id bigint NOT NULL,
    address bigint NOT NULL,
    entity text COLLATE "C" NOT NULL,
    name text NOT NULL,
    role smallint NOT NULL
) WITH (autovacuum_vacuum_insert_scale_factor = 0.02, autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON ingest.mentions (index_id, entity, role DESC, address);
CREATE INDEX ON ingest.mentions (address);

CREATE TABLE ingest.edges (
    index_id bigint NOT NULL,
    address bigint NOT NULL,
    number integer NOT NULL,
    source text NOT NULL,
    relation text NOT NULL,
    target text NOT NULL,
    entities text NOT NULL,
    PRIMARY KEY (index_id, address, number)
);

CREATE FUNCTION ingest.unindex() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    low bigint := OLD.id << 24;
    high bigint := ((OLD.id + 1) << 24) - 1;
BEGIN
    DELETE FROM ingest.postings WHERE edition_id = OLD.id;
    DELETE FROM ingest.sketches WHERE address BETWEEN low AND high;
    DELETE FROM ingest.mentions WHERE address BETWEEN low AND high;
    DELETE FROM ingest.edges WHERE index_id = OLD.index_id AND address BETWEEN low AND high;
    RETURN NULL;
END $$;
CREATE TRIGGER unindex AFTER DELETE ON ingest.editions
    FOR EACH ROW WHEN (OLD.live) EXECUTE FUNCTION ingest.unindex();
