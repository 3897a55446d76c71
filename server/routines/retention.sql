-- Removing rows, in small commits. Each routine looks at the next rows after a number, and returns the
-- last that it looked at, or NULL at the end. Rows are deleted by ctid, which leaves the planner no
-- choice. SKIP LOCKED lets several servers sweep at once, and passes over what a replay is using.

CREATE FUNCTION routines.sweep_abandoned(wanted text, after bigint, queue_upto bigint, log_upto bigint) RETURNS bigint
LANGUAGE sql AS $$
    WITH batch AS MATERIALIZED (
        SELECT * FROM routines.abandoned_as(wanted) WHERE seq > after AND seq <= queue_upto ORDER BY seq LIMIT 5000
    ), removed AS (
        DELETE FROM hooklane.abandoned WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM hooklane.abandoned
            WHERE ctid = ANY (ARRAY(SELECT place FROM batch WHERE finished_seq <= log_upto)) FOR UPDATE SKIP LOCKED))
    )
    SELECT max(seq) FROM batch
$$;

-- Tells watchers that attempts up to a number have gone.
CREATE FUNCTION routines.raise_horizon(removed bigint) RETURNS void LANGUAGE sql AS $$
    UPDATE hooklane.meta SET log_horizon = removed WHERE log_horizon < removed
$$;

CREATE FUNCTION routines.sweep_delivered(after bigint, upto bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    reached bigint;
BEGIN
    WITH removed AS (
        DELETE FROM hooklane.delivered WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM hooklane.delivered WHERE log_seq > after AND log_seq <= upto
            ORDER BY log_seq LIMIT 5000 FOR UPDATE SKIP LOCKED))
        RETURNING log_seq
    )
    SELECT max(log_seq) INTO reached FROM removed;
    PERFORM routines.raise_horizon(reached);
    RETURN reached;
END $$;

CREATE FUNCTION routines.sweep_other_attempts(after bigint, upto bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    reached bigint;
    newest_removed bigint;
BEGIN
    WITH batch AS MATERIALIZED (
        SELECT ctid, seq, (SELECT true FROM routines.delivery(a.endpoint, a.delivery)) IS NULL AS unneeded
        FROM hooklane.other_attempts a WHERE seq > after AND seq <= upto ORDER BY seq LIMIT 5000
    ), removed AS (
        DELETE FROM hooklane.other_attempts WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM hooklane.other_attempts
            WHERE ctid = ANY (ARRAY(SELECT ctid FROM batch WHERE unneeded)) FOR UPDATE SKIP LOCKED))
        RETURNING seq
    )
    SELECT (SELECT max(seq) FROM batch), max(seq) INTO reached, newest_removed FROM removed;
    PERFORM routines.raise_horizon(newest_removed);
    RETURN reached;
END $$;

-- A batch goes once none of its attempts is left.
CREATE FUNCTION routines.sweep_batches(after bigint, upto bigint) RETURNS bigint LANGUAGE sql AS $$
    WITH batch AS MATERIALIZED (
        SELECT ctid, first_seq,
               (SELECT true FROM hooklane.attempts WHERE seq >= first_seq AND seq < first_seq + size LIMIT 1) IS NULL AS unneeded
        FROM hooklane.batches WHERE first_seq > after AND first_seq <= upto ORDER BY first_seq LIMIT 200
    ), removed AS (
        DELETE FROM hooklane.batches WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM hooklane.batches WHERE ctid = ANY (ARRAY(SELECT ctid FROM batch WHERE unneeded)) FOR UPDATE SKIP LOCKED))
    )
    SELECT max(first_seq) FROM batch
$$;

-- Settings go once the oldest attempts of their endpoint are from a later time.
CREATE FUNCTION routines.sweep_past_settings(after bigint, upto bigint) RETURNS bigint LANGUAGE sql AS $$
    WITH batch AS MATERIALIZED (
        SELECT ctid, replaced_by, replaced_by > least(
                   (SELECT coalesce(version, 0) FROM hooklane.other_attempts WHERE seq = (SELECT seq FROM routines.other_attempts_after(p.endpoint, 0, 1))),
                   (SELECT version FROM hooklane.delivered WHERE (endpoint + 0, log_seq) > (p.endpoint, 0) AND endpoint + 0 <= p.endpoint
                    ORDER BY endpoint + 0, log_seq LIMIT 1)) AS needed
        FROM hooklane.past_settings p WHERE replaced_by + 0 > after AND replaced_by + 0 <= upto ORDER BY replaced_by + 0 LIMIT 200
    ), removed AS (
        DELETE FROM hooklane.past_settings WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM hooklane.past_settings
            WHERE ctid = ANY (ARRAY(SELECT ctid FROM batch WHERE needed IS NOT true)) FOR UPDATE SKIP LOCKED))
    )
    SELECT max(replaced_by) FROM batch
$$;

-- The events that still have a delivery are found once for the whole batch. `IS NOT true` makes the
-- planner hash them.
CREATE FUNCTION routines.sweep_events(after bigint, upto bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    reached bigint;
BEGIN
    -- Keeps `backfill` out.
    PERFORM pg_advisory_xact_lock_shared(1752132715, 8);
    SELECT max(seq + fanout) INTO reached FROM (
        SELECT seq, fanout, sum(size) OVER earlier - size AS bytes, sum(fanout) OVER earlier - fanout AS deliveries
        FROM (SELECT seq, fanout, octet_length(data) AS size FROM hooklane.events
              WHERE seq > after AND seq <= upto ORDER BY seq LIMIT 5000) oldest
        WINDOW earlier AS (ORDER BY seq)
    ) batch WHERE bytes < 67108864 AND deliveries < 5000;

    WITH needed AS MATERIALIZED (
        SELECT d.event_seq FROM (
            SELECT seq, endpoint FROM routines.numbered(
                (SELECT min(seq) FROM hooklane.events WHERE seq > after), reached)
            UNION ALL
            SELECT seq, endpoint FROM hooklane.replays WHERE event_seq > after AND event_seq <= reached
        ) n, routines.delivery(n.endpoint, n.seq) d WHERE reached IS NOT NULL
    ), removed AS (
        DELETE FROM hooklane.events WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM hooklane.events
            WHERE seq > after AND seq <= reached AND (seq IN (SELECT event_seq FROM needed)) IS NOT true
            FOR UPDATE SKIP LOCKED))
        RETURNING seq
    )
    DELETE FROM hooklane.replays
    WHERE event_seq > after AND event_seq <= reached AND (event_seq IN (SELECT seq FROM removed)) IS true;
    RETURN reached;
END $$;

-- Once a row's events are gone, so are the deliveries that follow them. Those before its first event
-- are replays, or belong to an earlier event. While that one is kept, `unless_queued` needs them.
CREATE FUNCTION routines.sweep_ledger(after bigint, upto bigint) RETURNS bigint LANGUAGE sql AS $$
    WITH stretch AS MATERIALIZED (
        SELECT ctid, first_seq, last_seq, endpoints,
               (SELECT seq + fanout FROM hooklane.events WHERE seq >= first_seq AND seq <= last_seq ORDER BY seq DESC LIMIT 1) AS reach
        FROM hooklane.ledger WHERE first_seq > after AND first_seq <= upto ORDER BY first_seq LIMIT 200
    ), earlier AS MATERIALIZED (
        -- No event has as many deliveries as this looks back.
        SELECT e.* FROM (SELECT min(first_seq) AS start FROM stretch) r, LATERAL (
            SELECT seq + fanout AS reach FROM hooklane.events WHERE seq < start AND seq >= start - 100000 ORDER BY seq DESC LIMIT 1) e
    ), batch AS MATERIALIZED (
        SELECT ctid, first_seq,
               last_seq <= upto
               AND greatest(max(reach) OVER (ORDER BY first_seq), (SELECT reach FROM earlier), 0) < first_seq
               AND (SELECT true FROM generate_series(1, coalesce(array_position(endpoints, 0) - 1, cardinality(endpoints))) n,
                                     routines.delivery(endpoints[n], first_seq + n - 1) LIMIT 1) IS NULL AS unneeded
        FROM stretch
    ), removed AS (
        DELETE FROM hooklane.ledger WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM hooklane.ledger WHERE ctid = ANY (ARRAY(SELECT ctid FROM batch WHERE unneeded)) FOR UPDATE SKIP LOCKED))
    )
    SELECT max(first_seq) FROM batch
$$;

-- Removes one stretch's terms that name no event any more, and the stretch itself once it has no number.
CREATE FUNCTION routines.sweep_index(after bigint, upto bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    s hooklane.indexed_stretches;
BEGIN
    SELECT * INTO s FROM hooklane.indexed_stretches WHERE first_seq > after ORDER BY first_seq LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF NOT FOUND OR s.last_seq > upto THEN
        RETURN NULL;
    END IF;
    WITH kept AS MATERIALIZED (SELECT seq FROM hooklane.events WHERE seq >= s.first_seq AND seq <= s.last_seq)
    DELETE FROM hooklane.event_terms WHERE ctid = ANY (ARRAY(
        SELECT place FROM routines.terms_of(s.first_seq)
        WHERE (SELECT true FROM unnest(seqs) named WHERE (named IN (SELECT seq FROM kept)) IS true LIMIT 1) IS NULL));
    DELETE FROM hooklane.indexed_stretches
    WHERE first_seq = s.first_seq AND NOT EXISTS (SELECT FROM routines.ledger_over(s.first_seq - 1, s.last_seq));
    RETURN s.first_seq;
END $$;

-- The same for a deleted endpoint's deliveries, whatever their age.
CREATE FUNCTION routines.purge_deliveries(endpoint_num bigint, after bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    reached bigint := (
        SELECT max(seq) FROM (
            SELECT d.seq FROM unnest(routines.states()) wanted, LATERAL (
                SELECT seq FROM routines.deliveries_in(endpoint_num, wanted) WHERE seq > after ORDER BY seq LIMIT 2000
            ) d ORDER BY seq LIMIT 2000
        ) batch);
BEGIN
    DELETE FROM hooklane.pending WHERE endpoint = endpoint_num AND seq > after AND seq <= reached;
    DELETE FROM hooklane.delivered WHERE endpoint = endpoint_num AND seq > after AND seq <= reached;
    DELETE FROM hooklane.abandoned WHERE state = ANY (routines.states()) AND endpoint = endpoint_num AND seq > after AND seq <= reached;
    RETURN reached;
END $$;

CREATE FUNCTION routines.purge_attempts(endpoint_num bigint, after bigint) RETURNS bigint LANGUAGE sql AS $$
    WITH batch AS MATERIALIZED (SELECT * FROM routines.other_attempts_after(endpoint_num, after, 5000)),
    removed AS (DELETE FROM hooklane.other_attempts WHERE ctid = ANY (ARRAY(SELECT place FROM batch)))
    SELECT max(seq) FROM batch
$$;

-- By `batches_by_endpoint`, which has no order, so there is nothing to go on from.
CREATE FUNCTION routines.purge_batches(endpoint_num bigint, after bigint) RETURNS bigint LANGUAGE sql AS $$
    WITH removed AS (
        DELETE FROM hooklane.batches WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM hooklane.batches WHERE endpoint + 0 = endpoint_num LIMIT 5000))
        RETURNING first_seq
    )
    SELECT max(first_seq) FROM removed
$$;
