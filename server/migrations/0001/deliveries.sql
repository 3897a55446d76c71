-- Deliveries and their attempts. Nearly all end in a success, which is therefore one row that stands
-- for both: it moves from `undelivered` to `delivered`. The views `deliveries` and `attempts` put the
-- whole together again.
--
-- `undelivered` is often empty when it is analyzed, and then all its indexes look alike to the planner,
-- whatever backlog follows. `+ 0` leaves it no choice: a query within one endpoint says `state` and
-- `seq`, and one across endpoints says `state + 0` and `seq + 0`, and groups by `endpoint - 0`,
-- which no index has.
CREATE TABLE hooklane.undelivered (
    endpoint bigint NOT NULL,
    seq bigint NOT NULL,
    event_seq bigint NOT NULL,
    -- The log number at which it failed for good or was skipped.
    finished_seq bigint,
    next_attempt_at timestamptz,
    size integer NOT NULL,
    attempt_count integer NOT NULL DEFAULT 0,
    -- Failures that count toward the retry policy. Enabling clears them.
    failures integer NOT NULL DEFAULT 0,
    -- 1 pending, 3 failed, 4 skipped. In the view, 2 is delivered.
    state smallint NOT NULL DEFAULT 1,
    -- Other keys have succeeded while this one failed, so it says nothing about the endpoint.
    excused boolean NOT NULL DEFAULT false,
    replay boolean NOT NULL DEFAULT false,
    owner text COLLATE "C" NOT NULL,
    ordering_key text COLLATE "C" NOT NULL,
    PRIMARY KEY (endpoint, state, seq)
) WITH (
    autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_limit = 2000,
    -- Giving its empty end back would lock out every emit and outcome.
    vacuum_truncate = false
);
CREATE INDEX ON hooklane.undelivered ((state + 0), (seq + 0));
CREATE INDEX ON hooklane.undelivered (ordering_key, endpoint, seq) WHERE state = 1 AND ordering_key <> '';
CREATE INDEX ON hooklane.undelivered (endpoint, next_attempt_at) WHERE state = 1 AND failures > 0;
CREATE INDEX ON hooklane.undelivered (event_seq, (endpoint + 0)) WHERE replay;

CREATE TABLE hooklane.delivered (
    log_seq bigint PRIMARY KEY,
    endpoint bigint NOT NULL,
    seq bigint NOT NULL,
    event_seq bigint NOT NULL,
    started_at timestamptz NOT NULL,
    duration_us bigint NOT NULL,
    number integer NOT NULL,
    status smallint NOT NULL,
    replay boolean NOT NULL,
    -- False if it was skipped while its request was in flight, and so had left the line already.
    finishes boolean NOT NULL,
    owner text COLLATE "C" NOT NULL,
    event_id text COLLATE "C" NOT NULL,
    event_type text NOT NULL,
    url text NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_limit = 2000);
CREATE INDEX ON hooklane.delivered ((endpoint + 0), log_seq);
CREATE INDEX ON hooklane.delivered (endpoint, seq);
CREATE INDEX ON hooklane.delivered ((seq + 0));
CREATE INDEX ON hooklane.delivered (event_seq, (endpoint + 0)) WHERE replay;

-- Failures, and test pings.
CREATE TABLE hooklane.other_attempts (
    seq bigint PRIMARY KEY,
    endpoint bigint NOT NULL,
    -- NULL for a test ping.
    delivery bigint,
    started_at timestamptz NOT NULL,
    duration_us bigint NOT NULL,
    next_attempt_at timestamptz,
    number integer NOT NULL,
    status smallint,
    success boolean NOT NULL,
    -- It took its delivery out of line.
    finishes boolean NOT NULL,
    owner text COLLATE "C" NOT NULL,
    event_id text COLLATE "C" NOT NULL,
    event_type text NOT NULL,
    url text NOT NULL,
    error text NOT NULL,
    response bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_limit = 2000);
CREATE INDEX ON hooklane.other_attempts (endpoint, seq);
CREATE INDEX ON hooklane.other_attempts (delivery, seq);
CREATE INDEX ON hooklane.other_attempts (seq) WHERE NOT success;
CREATE INDEX ON hooklane.other_attempts (endpoint, seq) WHERE NOT success;

CREATE VIEW hooklane.deliveries AS
SELECT endpoint, seq, event_seq, state, attempt_count, next_attempt_at, replay, owner FROM hooklane.undelivered
UNION ALL
SELECT endpoint, seq, event_seq, 2::smallint, number, NULL, replay, owner FROM hooklane.delivered;

CREATE VIEW hooklane.attempts AS
SELECT * FROM hooklane.other_attempts
UNION ALL
SELECT log_seq, endpoint + 0, seq + 0, started_at, duration_us, NULL, number, status, true, finishes,
       owner, event_id, event_type, url, '', ''
FROM hooklane.delivered;

-- Nothing of an endpoint waits at or below this. Its deliveries there are dead rows until the next vacuum.
CREATE FUNCTION hooklane.floor_of(endpoint_num bigint) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT floor FROM hooklane.lanes WHERE endpoint = endpoint_num);
END $$;

-- The same for all endpoints. Until the fold after a skip, a lane may count less than it holds.
CREATE FUNCTION hooklane.lowest_floor() RETURNS bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    m hooklane.meta;
BEGIN
    SELECT * INTO m FROM hooklane.meta;
    RETURN least(m.folded_queue, (SELECT min(floor) FROM hooklane.lanes WHERE backlogged),
                 (SELECT min((SELECT floor FROM hooklane.lanes WHERE endpoint = num))
                  FROM hooklane.endpoints WHERE version > m.folded_log));
END $$;

CREATE FUNCTION hooklane.delivery(wanted bigint) RETURNS SETOF hooklane.deliveries LANGUAGE sql STABLE AS $$
    SELECT * FROM hooklane.deliveries WHERE state + 0 = ANY ('{1,2,3,4}') AND seq + 0 = wanted
$$;

-- An event's deliveries. Those that it began with need no index by event, which every emit and every
-- success would have to write.
CREATE FUNCTION hooklane.deliveries_of(event bigint, fanout integer) RETURNS SETOF hooklane.deliveries
LANGUAGE sql STABLE AS $$
    SELECT * FROM hooklane.deliveries
    WHERE state + 0 = ANY ('{1,2,3,4}') AND seq + 0 > event AND seq + 0 <= event + fanout
    UNION ALL
    SELECT * FROM hooklane.deliveries WHERE replay AND event_seq = event
$$;

-- An endpoint's deliveries in a range, in any state. Before Postgres 17, the planner may leave `= ANY`
-- out of an index's conditions unless it is on the first column.
CREATE FUNCTION hooklane.deliveries_to(endpoint_num bigint, after bigint, upto bigint DEFAULT 9223372036854775807)
RETURNS SETOF hooklane.deliveries LANGUAGE sql STABLE AS $$
    SELECT d.* FROM generate_series(1, 4) s, LATERAL (
        SELECT * FROM hooklane.deliveries WHERE endpoint = endpoint_num AND state = s AND seq > after AND seq <= upto OFFSET 0
    ) d
$$;

-- An event's replays to one endpoint. `OFFSET 0` keeps the caller's conditions from offering other indexes.
CREATE FUNCTION hooklane.replays_of(event bigint, endpoint_num bigint) RETURNS SETOF hooklane.deliveries
LANGUAGE sql STABLE AS $$
    SELECT * FROM hooklane.deliveries WHERE replay AND event_seq = event AND endpoint + 0 = endpoint_num OFFSET 0
$$;

-- The first that wait with one key. `= ANY` keeps the key in the sort order, which only its index gives.
CREATE FUNCTION hooklane.waiting_with(endpoint_num bigint, key text, after bigint, upto bigint, most bigint)
RETURNS SETOF hooklane.undelivered LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
BEGIN
    RETURN QUERY SELECT * FROM hooklane.undelivered
    WHERE ordering_key = ANY (ARRAY[key]) AND ordering_key <> ''
      AND endpoint = endpoint_num AND state = 1 AND seq > after AND seq <= upto
    ORDER BY ordering_key, seq LIMIT most;
END $$;
