-- Moving deliveries out of line and back in.

-- Takes those of the deliveries that still wait out of line, and returns how many that was.
CREATE FUNCTION routines.abandon(endpoint_num bigint, seqs bigint[], new_state text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    now_seq bigint := routines.next_log_seq();
    moved bigint;
BEGIN
    WITH taken AS (
        DELETE FROM hooklane.pending WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM hooklane.pending WHERE endpoint = endpoint_num AND seq = s) FROM unnest(seqs) s))
        RETURNING *
    )
    INSERT INTO hooklane.abandoned (endpoint, seq, event_seq, queued_at, finished_seq, attempt_count, state)
    SELECT endpoint, seq, event_seq, queued_at, now_seq, attempt_count, new_state FROM taken;
    GET DIAGNOSTICS moved = ROW_COUNT;
    INSERT INTO hooklane.tally_changes (log_seq, endpoint, pending) SELECT now_seq, endpoint_num, -moved WHERE moved > 0;
    RETURN moved;
END $$;

-- Makes an endpoint's lane read its queue again, and probe at once. The caller holds the log lock.
CREATE FUNCTION routines.wake(endpoint_num bigint) RETURNS void LANGUAGE sql AS $$
    UPDATE hooklane.endpoints SET version = nextval('hooklane.log_counter'), probe_at = NULL WHERE num = endpoint_num
$$;

CREATE FUNCTION routines.skip(endpoint_num bigint, seqs bigint[]) RETURNS bigint
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    skipped bigint := routines.abandon(endpoint_num, seqs, 'skipped');
BEGIN
    PERFORM routines.wake(endpoint_num) WHERE skipped > 0;
    RETURN skipped;
END $$;

-- Skips the next thousand of a disabled endpoint's deliveries that were queued before a time, and returns how
-- many. An endpoint gets one alert and one audit entry a day.
CREATE FUNCTION routines.expire(endpoint_num bigint, before timestamptz) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    e hooklane.endpoints;
    skipped bigint;
    today text := concat_ws(' ', 'expire', endpoint_num, (now() AT TIME ZONE 'UTC')::date);
BEGIN
    PERFORM routines.lock_log();
    SELECT * INTO e FROM hooklane.endpoints WHERE num = endpoint_num AND disabled_reason IS NOT NULL;
    skipped := routines.skip(endpoint_num, ARRAY(
        SELECT seq FROM (SELECT seq, queued_at FROM routines.pending_to(endpoint_num) ORDER BY seq LIMIT 1000) oldest
        WHERE e.num IS NOT NULL AND queued_at < before));
    PERFORM routines.alert(e, 'endpoint.backlog_skipped', 'it is disabled, and these events have waited too long',
                           jsonb_build_object('queued_before', before))
    WHERE skipped > 0 AND NOT EXISTS (SELECT FROM hooklane.audit WHERE call = today);
    RETURN routines.audited_count(skipped, jsonb_build_object(
        'call', today, 'action', 'deliveries.skipped', 'owner', e.owner, 'endpoint_id', e.id));
END $$;

-- Puts a skipped delivery back, for `record` to take out again as delivered.
CREATE FUNCTION routines.unskip(endpoint_num bigint, delivery bigint) RETURNS void LANGUAGE sql AS $$
    WITH taken AS (
        DELETE FROM hooklane.abandoned WHERE state = 'skipped' AND endpoint = endpoint_num AND seq = delivery RETURNING *
    ), counted AS (
        INSERT INTO hooklane.tally_changes (log_seq, endpoint, pending)
        SELECT nextval('hooklane.log_counter'), endpoint, 1 FROM taken
    )
    INSERT INTO hooklane.pending (endpoint, seq, event_seq, queued_at, size, ordering_key)
    SELECT endpoint, seq, event_seq, queued_at, 0, '' FROM taken
$$;

-- Makes a waiting delivery due now. False if it waits behind another.
CREATE FUNCTION routines.retry_now(endpoint_num bigint, delivery bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    key text;
    head bigint;
BEGIN
    PERFORM routines.lock_log();
    SELECT ordering_key INTO key FROM hooklane.pending WHERE endpoint = endpoint_num AND seq = delivery;
    IF NOT FOUND THEN
        RETURN true;
    ELSIF (SELECT settings -> 'concurrency' = '1' FROM hooklane.endpoints WHERE num = endpoint_num) THEN
        SELECT seq INTO head FROM routines.pending_to(endpoint_num) ORDER BY seq LIMIT 1;
    ELSIF key <> '' THEN
        SELECT seq INTO head FROM routines.pending_with(endpoint_num, key, 0, delivery, 1);
    END IF;
    IF head < delivery THEN
        RETURN false;
    END IF;
    UPDATE hooklane.pending SET next_attempt_at = NULL WHERE endpoint = endpoint_num AND seq = delivery;
    PERFORM routines.wake(endpoint_num);
    RETURN true;
END $$;

-- Gives stored events new deliveries, last in line, and returns their numbers. The caller holds the queue lock.
CREATE FUNCTION routines.enqueue(endpoint_num bigint, events bigint[]) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    base bigint := routines.draw('hooklane.queue_counter', cardinality(events));
    drawn_at timestamptz := clock_timestamp();
BEGIN
    PERFORM routines.enter_in_ledger(base, drawn_at, array_fill(endpoint_num, ARRAY[cardinality(events)]));
    WITH queued AS (
        INSERT INTO hooklane.pending (endpoint, seq, event_seq, queued_at, size, ordering_key)
        SELECT endpoint_num, base + n, event, drawn_at, e.size, e.ordering_key
        FROM unnest(events) WITH ORDINALITY s(event, n),
             LATERAL (SELECT octet_length(data) AS size, ordering_key FROM hooklane.events WHERE seq = event LIMIT 1) e
        RETURNING event_seq, endpoint, seq
    )
    INSERT INTO hooklane.replays (event_seq, endpoint, seq) SELECT * FROM queued;
    RETURN ARRAY(SELECT generate_series(base + 1, base + cardinality(events)));
END $$;

-- Queues finished deliveries again, last in line and in the order given. Returns the new numbers.
-- With `only_latest` it passes over one whose event has been queued again since.
CREATE FUNCTION routines.requeue(endpoint_num bigint, seqs bigint[], only_latest boolean)
RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    events bigint[];
BEGIN
    -- Outcomes and the purge take these rows too, each in an order of its own.
    PERFORM routines.lock_queue(), routines.lock_log();
    IF NOT EXISTS (SELECT FROM hooklane.endpoints WHERE num = endpoint_num) THEN
        RETURN '{}';
    END IF;
    -- The row locks keep retention from taking an old delivery, and then its event, before this commits.
    events := ARRAY(
        SELECT event FROM unnest(seqs) WITH ORDINALITY s(old_seq, n), LATERAL (
            SELECT coalesce(
                (SELECT event_seq FROM hooklane.delivered WHERE endpoint = endpoint_num AND seq = old_seq FOR KEY SHARE),
                (SELECT event_seq FROM hooklane.abandoned
                 WHERE state = ANY (routines.states()) AND endpoint = endpoint_num AND seq = old_seq FOR KEY SHARE)) AS event
            OFFSET 0
        ) finished
        WHERE event IS NOT NULL AND NOT routines.is_erased(event) AND (NOT only_latest OR (
            SELECT true FROM hooklane.replays WHERE event_seq = event AND endpoint = endpoint_num AND seq > old_seq LIMIT 1) IS NULL)
        ORDER BY n);

    RETURN routines.enqueue(endpoint_num, events);
END $$;

-- The time at which an event was accepted, unless it was ever queued for this endpoint. It knows that even once
-- retention has taken the delivery.
CREATE FUNCTION routines.unless_queued(endpoint_num bigint, event bigint, fanout integer) RETURNS TABLE (at timestamptz)
LANGUAGE sql STABLE AS $$
    SELECT min(at) FILTER (WHERE first_seq <= event) FROM routines.ledger_over(event - 1, event + fanout)
    HAVING NOT bool_or(endpoint_num = ANY (endpoints[event + 2 - first_seq:event + fanout + 1 - first_seq]))
       AND (SELECT true FROM hooklane.replays WHERE event_seq = event AND endpoint = endpoint_num LIMIT 1) IS NULL
$$;

-- Queues events for an endpoint that they never went to, in the order given. Returns how many.
CREATE FUNCTION routines.backfill(endpoint_num bigint, events bigint[]) RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    -- No delivery keeps retention from taking these events, so this does.
    PERFORM pg_advisory_xact_lock(1752132715, 8);
    PERFORM routines.lock_queue();
    -- The caller has looked at the ledger. Only another backfill can have queued one of them since.
    RETURN cardinality(routines.enqueue(endpoint_num, ARRAY(
        SELECT event FROM unnest(events) WITH ORDINALITY s(event, n)
        WHERE EXISTS (SELECT FROM hooklane.endpoints WHERE num = endpoint_num)
          AND (SELECT octet_length(data) > 0 FROM hooklane.events WHERE seq = event)
          AND (SELECT true FROM hooklane.replays WHERE event_seq = event AND endpoint = endpoint_num LIMIT 1) IS NULL
        ORDER BY n)));
END $$;

-- Ends deliveries that their filters have passed over, unless an endpoint has changed since `judged_under`.
-- `places` point into `endpoints`. With a lease, it returns what `record` does.
CREATE FUNCTION routines.pass_over(lease bigint, endpoints bigint[], judged_under bigint[], places integer[], seqs bigint[])
RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    versions bigint[];
BEGIN
    PERFORM routines.lock_log() WHERE cardinality(seqs) > 0;
    SELECT array_agg((
        SELECT version FROM hooklane.endpoints WHERE num = wanted
           AND (lease IS NULL OR routines.may_send(lease, (SELECT routines.shards_of(lease)), num, held_by))))
    INTO versions FROM (SELECT unnest(endpoints) AS wanted) e;
    PERFORM routines.abandon(endpoints[place], array_agg(seq), 'filtered') FROM unnest(places, seqs) d(place, seq)
    WHERE versions[place] = judged_under[place] GROUP BY place;
    RETURN versions;
END $$;

-- Removes those of the events that have no waiting delivery and no success since the last fold, with all
-- their deliveries and attempts. Returns how many it has left.
CREATE FUNCTION routines.erase_events(seqs bigint[]) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    event record;
    d record;
    kept integer := 0;
BEGIN
    PERFORM routines.lock_queue(), routines.lock_log();
    FOR event IN SELECT seq, fanout FROM hooklane.events WHERE seq = ANY (seqs) LOOP
        IF EXISTS (
            SELECT FROM routines.deliveries_of(event.seq, event.fanout) q
            WHERE q.state = 'pending' OR (SELECT max(seq) FROM routines.attempts_of(q.endpoint, q.seq, 9e18::bigint, 1))
                                         > (SELECT folded_log FROM hooklane.meta)) THEN
            kept := kept + 1;
            CONTINUE;
        END IF;
        FOR d IN SELECT * FROM routines.deliveries_of(event.seq, event.fanout) LOOP
            DELETE FROM hooklane.abandoned WHERE state = d.state AND endpoint = d.endpoint AND seq = d.seq;
            DELETE FROM hooklane.delivered WHERE endpoint = d.endpoint AND seq = d.seq;
            DELETE FROM hooklane.other_attempts WHERE delivery = d.seq;
        END LOOP;
        DELETE FROM hooklane.replays WHERE event_seq = event.seq;
        DELETE FROM hooklane.events WHERE seq = event.seq;
    END LOOP;
    RETURN kept;
END $$;
