-- Adds the deliveries and attempts since the last fold to `lanes` and `seconds`.
CREATE FUNCTION hooklane.fold() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    m hooklane.meta;
    queue_top bigint;
    log_top bigint;
BEGIN
    PERFORM hooklane.lock_fold();
    SELECT * INTO m FROM hooklane.meta;
    SELECT hooklane.queue_top(), greatest(hooklane.attempts_top(), (SELECT max(version) FROM hooklane.endpoints))
    INTO queue_top, log_top;
    IF queue_top <= m.folded_queue AND log_top <= m.folded_log THEN
        RETURN;
    END IF;
    log_top := greatest(log_top, m.folded_log);

    WITH logged AS MATERIALIZED (
        SELECT endpoint, seq / 1000000 AS second,
               count(*) FILTER (WHERE finishes) AS finished,
               count(*) FILTER (WHERE success) AS delivered,
               count(*) FILTER (WHERE NOT success) AS failed
        FROM hooklane.attempts WHERE seq > m.folded_log AND seq <= log_top AND delivery + 0 IS NOT NULL
        GROUP BY 1, 2
    ), changes AS (
        SELECT endpoint, sum(pending) AS pending, sum(delivered) AS delivered FROM (
            SELECT endpoint - 0 AS endpoint, count(*) AS pending, 0 AS delivered FROM hooklane.deliveries
            WHERE state + 0 = ANY ('{1,2,3,4}') AND seq + 0 > m.folded_queue AND seq + 0 <= queue_top GROUP BY 1
            UNION ALL
            SELECT endpoint, -finished, delivered FROM logged
            UNION ALL
            -- A skip moves the floor too.
            SELECT num, 0, 0 FROM hooklane.endpoints WHERE version > m.folded_log
        ) parts GROUP BY 1
    ), summed AS (
        UPDATE hooklane.lanes l
        SET pending = l.pending + c.pending, delivered = l.delivered + c.delivered,
            floor = least(queue_top, (
                SELECT seq - 1 FROM hooklane.undelivered d
                WHERE d.endpoint = l.endpoint AND state = 1 AND seq > l.floor ORDER BY seq LIMIT 1))
        FROM changes c WHERE l.endpoint = c.endpoint
    )
    INSERT INTO hooklane.seconds AS s
    SELECT second, sum(delivered), sum(failed) FROM logged GROUP BY 1
    ON CONFLICT (second) DO UPDATE SET delivered = s.delivered + excluded.delivered, failed = s.failed + excluded.failed;

    DELETE FROM hooklane.seconds WHERE second < hooklane.now_seq() / 1000000 - 120;
    UPDATE hooklane.meta SET folded_queue = queue_top, folded_log = log_top;
END $$;

-- Removes up to `most` alerts about an owner, with their deliveries and attempts. Returns how many.
CREATE FUNCTION hooklane.erase_alerts(about text, most integer) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    alerts bigint[];
    queued bigint[];
    successes tid[];
    failures tid[];
    d record;
BEGIN
    PERFORM hooklane.lock_queue(), hooklane.lock_log(), hooklane.lock_fold();
    alerts := ARRAY(
        SELECT seq FROM hooklane.events
        WHERE subject = about AND subject <> '' AND owner || '' = '_system' LIMIT most);
    queued := ARRAY(
        SELECT q.seq FROM hooklane.events e, LATERAL (SELECT * FROM hooklane.deliveries_of(e.seq, e.fanout) OFFSET 0) q
        WHERE e.seq = ANY (alerts));
    FOR d IN SELECT q.endpoint, array_agg(q.seq) AS seqs FROM unnest(queued) s, LATERAL (
                 SELECT * FROM hooklane.undelivered WHERE state + 0 = 1 AND seq + 0 = s LIMIT 1) q GROUP BY 1 LOOP
        PERFORM hooklane.skip(d.endpoint, d.seqs);
    END LOOP;
    -- Retention may have some of these rows, and will then want `meta`, which the fold takes. So may
    -- a purge, which like any statement that goes by ctid takes them in that order.
    successes := ARRAY(
        SELECT ctid FROM hooklane.delivered WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM hooklane.delivered WHERE seq + 0 = s) FROM unnest(queued) s)) FOR UPDATE);
    failures := ARRAY(
        SELECT ctid FROM hooklane.other_attempts WHERE ctid = ANY (ARRAY(
            SELECT unnest(ARRAY(SELECT ctid FROM hooklane.other_attempts WHERE delivery = s)) FROM unnest(queued) s))
        FOR UPDATE);
    -- Only rows that have been summed up may go.
    PERFORM hooklane.fold();
    DELETE FROM hooklane.undelivered WHERE ctid = ANY (ARRAY(
        SELECT (SELECT ctid FROM hooklane.undelivered WHERE state + 0 = ANY ('{3,4}') AND seq + 0 = s)
        FROM unnest(queued) s));
    DELETE FROM hooklane.delivered WHERE ctid = ANY (successes);
    DELETE FROM hooklane.other_attempts WHERE ctid = ANY (failures);
    DELETE FROM hooklane.events WHERE seq = ANY (alerts);
    RETURN cardinality(alerts);
END $$;

REVOKE ALL ON ALL ROUTINES IN SCHEMA hooklane FROM PUBLIC;
