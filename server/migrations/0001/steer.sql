-- What operators do to endpoints and deliveries. Each function takes its lock first, so that the
-- statements after it see all that was committed before.

CREATE FUNCTION hooklane.count_endpoints(of_owner text) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM hooklane.lock_log();
    RETURN (SELECT count(*) FROM hooklane.endpoints WHERE owner = of_owner);
END $$;

-- Ends every wait of an endpoint. With `afresh`, the retry policy starts over too.
CREATE FUNCTION hooklane.end_backoff(endpoint_num bigint, afresh boolean) RETURNS void LANGUAGE sql AS $$
    UPDATE hooklane.undelivered
    SET next_attempt_at = NULL, failures = CASE WHEN afresh THEN 0 ELSE failures END, excused = excused AND NOT afresh
    WHERE endpoint = endpoint_num AND state = 1 AND failures > 0
$$;

CREATE FUNCTION hooklane.set_enabled(endpoint_num bigint, enable boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    e hooklane.endpoints;
BEGIN
    -- An emit that found the endpoint disabled tells no lane, so it must commit before an enable.
    PERFORM hooklane.lock_queue(), hooklane.lock_log();
    UPDATE hooklane.endpoints
    SET disabled_reason = CASE WHEN NOT enable THEN 1 END, version = hooklane.next_log_seq(), probe_at = NULL,
        consecutive_failures = CASE WHEN enable THEN 0 ELSE consecutive_failures END
    WHERE num = endpoint_num AND (disabled_reason IS NULL) <> enable
    RETURNING * INTO e;
    IF FOUND AND enable THEN
        PERFORM hooklane.end_backoff(e.num, true), hooklane.alert(e, 'endpoint.enabled', 'requested');
    ELSIF FOUND THEN
        PERFORM hooklane.alert(e, 'endpoint.disabled', 'requested', '{"reason": "requested"}');
    END IF;
END $$;

-- Removes endpoints, and leaves their rows to the purge. Unless forced, it spares those with a
-- waiting delivery. Returns how many went.
CREATE FUNCTION hooklane.delete_endpoints(nums bigint[], force boolean) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    deleted bigint;
BEGIN
    PERFORM hooklane.lock_queue(), hooklane.lock_log();
    WITH gone AS (
        DELETE FROM hooklane.endpoints e
        WHERE num = ANY (nums) AND (force OR (
            SELECT true FROM hooklane.undelivered
            WHERE endpoint = e.num AND state = 1 AND seq > hooklane.floor_of(e.num) LIMIT 1) IS NULL)
        RETURNING num, owner
    )
    INSERT INTO hooklane.purges SELECT * FROM gone;
    GET DIAGNOSTICS deleted = ROW_COUNT;
    RETURN deleted;
END $$;

-- Makes a waiting delivery due now. False if it waits behind another.
CREATE FUNCTION hooklane.retry_now(endpoint_num bigint, delivery bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    strict_order boolean;
    key text;
    floor bigint := hooklane.floor_of(endpoint_num);
    head bigint;
BEGIN
    PERFORM hooklane.lock_log();
    SELECT (settings ->> 'concurrency')::integer = 1 INTO strict_order FROM hooklane.endpoints WHERE num = endpoint_num;
    SELECT ordering_key INTO key FROM hooklane.undelivered WHERE endpoint = endpoint_num AND state = 1 AND seq = delivery;
    IF NOT FOUND THEN
        RETURN true;
    ELSIF strict_order THEN
        SELECT seq INTO head FROM hooklane.undelivered
        WHERE endpoint = endpoint_num AND state = 1 AND seq > floor ORDER BY seq LIMIT 1;
    ELSIF key <> '' THEN
        SELECT seq INTO head FROM hooklane.waiting_with(endpoint_num, key, floor, delivery, 1);
    END IF;
    IF head < delivery THEN
        RETURN false;
    END IF;
    UPDATE hooklane.undelivered SET next_attempt_at = NULL WHERE endpoint = endpoint_num AND state = 1 AND seq = delivery;
    UPDATE hooklane.endpoints SET version = hooklane.next_log_seq(), probe_at = NULL WHERE num = endpoint_num;
    RETURN true;
END $$;

-- Takes those of the deliveries that still wait out of line, and returns how many that was.
CREATE FUNCTION hooklane.skip(endpoint_num bigint, seqs bigint[]) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    now_seq bigint := hooklane.next_log_seq();
    skipped bigint;
BEGIN
    UPDATE hooklane.undelivered SET state = 4, finished_seq = now_seq, next_attempt_at = NULL
    WHERE ctid = ANY (ARRAY(
        SELECT (SELECT ctid FROM hooklane.undelivered WHERE endpoint = endpoint_num AND state = 1 AND seq = s)
        FROM unnest(seqs) s));
    GET DIAGNOSTICS skipped = ROW_COUNT;
    IF skipped > 0 THEN
        UPDATE hooklane.endpoints SET version = now_seq, probe_at = NULL WHERE num = endpoint_num;
        UPDATE hooklane.lanes SET pending = pending - skipped WHERE endpoint = endpoint_num;
    END IF;
    RETURN skipped;
END $$;

-- Queues finished deliveries again, last in line and in the order given. Returns the new numbers.
-- With `only_latest` it passes over one whose event has been queued again since.
CREATE FUNCTION hooklane.requeue(endpoint_num bigint, seqs bigint[], only_latest boolean)
RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    base bigint;
    queued bigint[];
BEGIN
    -- Outcomes and the purge take these rows too, each in an order of its own.
    PERFORM hooklane.lock_queue(), hooklane.lock_log();
    IF NOT EXISTS (SELECT FROM hooklane.endpoints WHERE num = endpoint_num) THEN
        RETURN '{}';
    END IF;
    base := hooklane.draw('hooklane.queue_counter', cardinality(seqs));
    -- The row locks keep retention from taking an old delivery, and then its event, before this commits.
    PERFORM FROM unnest(seqs) s, LATERAL (
        SELECT FROM hooklane.undelivered WHERE state + 0 = ANY ('{3,4}') AND seq + 0 = s FOR KEY SHARE) d;
    PERFORM FROM hooklane.delivered WHERE seq + 0 = ANY (seqs) FOR KEY SHARE;
    WITH inserted AS (
        INSERT INTO hooklane.undelivered (endpoint, seq, event_seq, size, replay, owner, ordering_key)
        SELECT d.endpoint, base + s.n, d.event_seq, e.size, true, d.owner, e.ordering_key
        FROM unnest(seqs) WITH ORDINALITY s(seq, n)
        CROSS JOIN LATERAL (SELECT * FROM hooklane.delivery(s.seq) LIMIT 1) d
        CROSS JOIN LATERAL (
            SELECT octet_length(data) AS size, ordering_key FROM hooklane.events WHERE seq = d.event_seq LIMIT 1
        ) e
        WHERE d.state <> 1 AND d.endpoint = endpoint_num
          AND NOT (only_latest AND EXISTS (SELECT FROM hooklane.replays_of(d.event_seq, d.endpoint) WHERE seq > d.seq))
        RETURNING seq
    )
    SELECT coalesce(array_agg(seq), '{}') INTO queued FROM inserted;
    UPDATE hooklane.meta SET requeued = (SELECT max(seq) FROM unnest(queued) seq) WHERE queued <> '{}';
    RETURN queued;
END $$;
