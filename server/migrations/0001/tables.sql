-- Two counters order everything. The queue counter numbers events and deliveries; the log counter
-- numbers attempts and endpoint versions. Each is drawn under its own lock, held until commit, so
-- number order is commit order and a reader at `seq > cursor` misses nothing.
--
-- A number is also the time of its drawing in microseconds (see `draw`). So time ranges need no
-- index of their own, and no number is used again after a restore.
CREATE SEQUENCE hooklane.queue_counter;
CREATE SEQUENCE hooklane.log_counter;

CREATE TABLE hooklane.meta (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    -- The oldest server that can use this schema. Only a migration that breaks older ones raises it.
    oldest_server text NOT NULL,
    -- The fingerprint of the encryption key.
    key_id bigint,
    -- How far `lanes` and `seconds` have been summed up.
    folded_queue bigint NOT NULL DEFAULT 0,
    folded_log bigint NOT NULL DEFAULT 0,
    -- The newest delivery that was queued again, and so follows no event of its own.
    requeued bigint NOT NULL DEFAULT 0,
    -- The newest attempt that retention has removed.
    log_horizon bigint NOT NULL DEFAULT 0,
    -- No row at or below this is in the inbox or on its way there, so reads start above the dead ones.
    inbox_floor bigint NOT NULL DEFAULT 0
);
INSERT INTO hooklane.meta (oldest_server) VALUES ('0.1.0');

-- One row a lease. A server whose lease has run out joins again under a new id.
CREATE TABLE hooklane.servers (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    expires_at timestamptz NOT NULL,
    turn bigint NOT NULL DEFAULT 0,
    -- Bit n is set if it sends for shard n, which is the endpoints whose `num % 64` is n.
    shards bigint NOT NULL DEFAULT 0,
    leaving boolean NOT NULL DEFAULT false
);

CREATE TABLE hooklane.endpoints (
    num bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- Raised by every change that a lane must notice.
    version bigint NOT NULL,
    -- A server that gave the shard away, and still has a request to this endpoint in flight.
    held_by bigint,
    created_at timestamptz NOT NULL DEFAULT now(),
    -- While the endpoint as a whole is down: when it is probed next.
    probe_at timestamptz,
    key_id bigint NOT NULL,
    consecutive_failures integer NOT NULL DEFAULT 0,
    -- 1 requested, 2 retries exhausted, 3 consecutive failures, 4 gone. NULL means enabled.
    disabled_reason smallint,
    -- `endpoint.failing` has been raised, and `endpoint.recovered` has not.
    failing boolean NOT NULL DEFAULT false,
    trouble integer GENERATED ALWAYS AS (
        CASE WHEN disabled_reason = 1 THEN 1
             WHEN disabled_reason > 1 OR failing OR consecutive_failures > 0 THEN 0
             ELSE 2 END
    ) STORED,
    -- All that a search can match, kept so that a search need not put it together for every row.
    haystack text COLLATE "C" GENERATED ALWAYS AS (lower(id || ' ' || owner || ' ' || description || ' ' || url)) STORED,
    id text COLLATE "C" NOT NULL UNIQUE,
    owner text COLLATE "C" NOT NULL,
    event_types text[] COLLATE "C" NOT NULL,
    -- Each wildcard in `event_types` without its `*`.
    type_prefixes text[] COLLATE "C" NOT NULL,
    url text COLLATE "C" NOT NULL,
    description text COLLATE "C" NOT NULL,
    last_error text NOT NULL DEFAULT '',
    settings jsonb NOT NULL,
    -- Secrets and header values, encrypted.
    sealed bytea NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON hooklane.endpoints (owner);
CREATE INDEX ON hooklane.endpoints (version);
CREATE INDEX ON hooklane.endpoints (trouble, num);
CREATE INDEX ON hooklane.endpoints (held_by) WHERE held_by IS NOT NULL;

-- Sums over `deliveries` and `attempts` up to the marks in `meta`. Emits and outcomes never write
-- here; `fold` does, once a second, and readers add the rest.
CREATE TABLE hooklane.lanes (
    endpoint bigint PRIMARY KEY,
    pending bigint NOT NULL DEFAULT 0,
    delivered bigint NOT NULL DEFAULT 0,
    -- No delivery at or below this is pending, so reads start here and not among dead rows.
    floor bigint NOT NULL DEFAULT 0,
    backlogged boolean GENERATED ALWAYS AS (pending > 0) STORED,
    owner text COLLATE "C" NOT NULL
) WITH (fillfactor = 70);
CREATE INDEX ON hooklane.lanes (endpoint) WHERE backlogged;

CREATE TABLE hooklane.seconds (
    second bigint PRIMARY KEY,
    delivered bigint NOT NULL,
    failed bigint NOT NULL
);

-- What a subject is searched by: `Orders/no4711` has the words `orders`, `no` and `4711`.
CREATE FUNCTION hooklane.words(subject text) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN array_remove(regexp_split_to_array(
    regexp_replace(lower(subject COLLATE "C"), '\m([a-z]+)([0-9]+)\M', '\1 \2', 'g'), '[ -/:-@[-`{-~]+'), '');

CREATE TABLE hooklane.events (
    seq bigint PRIMARY KEY,
    time timestamptz NOT NULL,
    -- How many endpoints it went to. Their deliveries have the numbers that follow `seq`.
    fanout integer NOT NULL,
    owner text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    type text COLLATE "C" NOT NULL,
    subject text COLLATE "C" NOT NULL,
    source text NOT NULL,
    ordering_key text COLLATE "C" NOT NULL,
    traceparent text NOT NULL,
    -- Not jsonb, which reorders keys, rewrites numbers and refuses \u0000.
    data bytea NOT NULL,
    UNIQUE (id, owner)
) WITH (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_limit = 2000);
CREATE INDEX ON hooklane.events (owner, seq);
CREATE INDEX ON hooklane.events (type, seq);
CREATE INDEX ON hooklane.events (subject, seq) WHERE subject <> '';
-- A pending list would be merged in some emit's commit, with the queue lock held.
CREATE INDEX ON hooklane.events USING gin (hooklane.words(subject)) WITH (fastupdate = off) WHERE subject <> '';

-- The events whose subject has each of a search's words that hold a digit, or else its last word.
-- The others, such as `order` for `orders`, may be parts of words, and are for the caller to check.
CREATE FUNCTION hooklane.events_about(search text) RETURNS TABLE (seq bigint, owner text, haystack text)
LANGUAGE plpgsql STABLE SET enable_bitmapscan = on AS $$
DECLARE
    words text[] := hooklane.words(search);
    numbers text[] := ARRAY(SELECT word FROM unnest(words) word WHERE word ~ '[0-9]');
BEGIN
    RETURN QUERY SELECT e.seq, e.owner, subject || ' ' || type FROM hooklane.events e
    WHERE cardinality(words) > 0 AND subject <> ''
      AND hooklane.words(subject) @> CASE WHEN numbers <> '{}' THEN numbers ELSE words[cardinality(words):] END;
END $$;

-- Events emitted in SQL, until a server moves them to the queue. No index but the key is unique,
-- so one open transaction never makes another wait.
CREATE TABLE hooklane.inbox (
    num bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    time timestamptz NOT NULL,
    owner text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    type text COLLATE "C" NOT NULL,
    subject text COLLATE "C" NOT NULL,
    source text NOT NULL,
    ordering_key text COLLATE "C" NOT NULL,
    traceparent text NOT NULL,
    data bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);
CREATE INDEX ON hooklane.inbox (owner, num);
CREATE INDEX ON hooklane.inbox (id);

-- Deleted endpoints whose deliveries and attempts are still being removed.
CREATE TABLE hooklane.purges (
    endpoint bigint PRIMARY KEY,
    owner text COLLATE "C" NOT NULL
);

CREATE TABLE hooklane.event_types (
    name text COLLATE "C" PRIMARY KEY,
    description text NOT NULL
);

CREATE TABLE hooklane.tokens (
    id text COLLATE "C" PRIMARY KEY,
    hash bytea NOT NULL UNIQUE,
    -- 1 admin, 2 emit, 3 read, 4 owner.
    role smallint NOT NULL,
    owner text COLLATE "C" NOT NULL,
    description text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz
);
CREATE INDEX ON hooklane.tokens (owner, id);
