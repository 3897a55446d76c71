-- Stores the events of many requests in one commit, and fans them out. No two share owner and id.
--
-- `verdicts` has one entry an event: 0 stored, 1 a duplicate, 2 in conflict with a stored event,
-- 3 behind its owner's inbox, 4 left out with the rest of its request.
--
-- It is a procedure so that it can commit before it answers. A large answer to a frozen server
-- would otherwise block with the lock held.
CREATE PROCEDURE hooklane.accept(
    requests integer[], owners text[], ids text[], types text[], subjects text[], sources text[],
    keys text[], traceparents text[], times timestamptz[], datas bytea[],
    -- Whether the id came from the caller, and so may be stored already.
    chosen boolean[],
    -- Whether the event has waited for the inbox once.
    patient boolean[],
    -- The inbox rows that these events replace.
    drained bigint[],
    most_deliveries integer,
    OUT verdicts smallint[],
    -- For a duplicate: how many endpoints the original went to.
    OUT earlier_counts integer[],
    -- The queue counter before, and the number after which this commit's start. Each event takes
    -- one, stored or not, and is followed by its deliveries.
    OUT previous bigint, OUT base bigint,
    -- One entry a delivery. The version is NULL for a disabled endpoint.
    OUT queued_events integer[], OUT queued_endpoints bigint[], OUT queued_versions bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    -- An assignment, unlike PERFORM, starts no executor.
    locked boolean := hooklane.lock_queue() IS NULL;
    removed bigint;
    inbox_waits boolean;
    top bigint;
BEGIN
    IF cardinality(drained) > 0 THEN
        DELETE FROM hooklane.inbox WHERE num = ANY (drained);
        GET DIAGNOSTICS removed = ROW_COUNT;
        IF removed < cardinality(drained) THEN
            RAISE 'another server took these inbox rows' USING ERRCODE = 'HL002';
        END IF;
    END IF;

    inbox_waits := EXISTS (SELECT FROM hooklane.inbox WHERE num > (SELECT inbox_floor FROM hooklane.meta));
    IF inbox_waits OR true = ANY (chosen) THEN
        SELECT array_agg(CASE WHEN verdict < 2 AND worst >= 2 THEN 4 ELSE verdict END ORDER BY n),
               array_agg(earlier ORDER BY n)
        INTO verdicts, earlier_counts
        FROM (
            SELECT *, max(verdict) OVER (PARTITION BY request) AS worst
            FROM (
                SELECT i.n, i.request, coalesce(old.fanout, 0) AS earlier,
                       CASE WHEN inbox_waits AND NOT i.patient
                                 AND (SELECT true FROM hooklane.inbox b
                                      WHERE b.owner = i.owner AND b.num > (SELECT inbox_floor FROM hooklane.meta)
                                      LIMIT 1) THEN 3
                            WHEN old.same THEN 1
                            WHEN NOT old.same THEN 2
                            ELSE 0 END AS verdict
                FROM unnest(requests, owners, ids, types, subjects, keys, datas, chosen, patient)
                     WITH ORDINALITY i(request, owner, id, type, subject, key, data, chosen, patient, n)
                LEFT JOIN LATERAL (
                    -- `|| ''` keeps the planner off the index by owner.
                    SELECT (e.type, e.subject, e.ordering_key, e.data) = (i.type, i.subject, i.key, i.data) AS same,
                           e.fanout
                    FROM hooklane.events e
                    WHERE i.chosen AND e.id = i.id AND e.owner || '' = i.owner LIMIT 1
                ) old ON true
            ) judged
        ) grouped;
        IF cardinality(drained) > 0 AND 2 = ANY (verdicts) THEN
            ROLLBACK;
            RETURN;
        END IF;
    ELSE
        verdicts := array_fill(0, ARRAY[cardinality(ids)]);
    END IF;

    previous := nextval('hooklane.queue_counter') - 1;
    base := greatest(previous + 1, hooklane.now_seq());

    -- Patterns are matched once for each owner and type, since an owner can have thousands of
    -- endpoints. Unnesting in the select list copies nothing to a tuplestore.
    WITH fan AS MATERIALIZED (
        SELECT *, base + n + row_number() OVER by_event AS seq, base + n + rank() OVER by_event - 1 AS event_seq
        FROM (
            SELECT unnest(i.ns) AS n, unnest(i.ordering_keys) AS key, unnest(i.sizes) AS size, i.owner, e.num, e.version
            FROM (
                SELECT owner, type, array_agg(n) AS ns, array_agg(key) AS ordering_keys,
                       array_agg(octet_length(data)) AS sizes
                FROM (
                    SELECT generate_series(1, cardinality(ids)) AS n, unnest(verdicts) AS verdict,
                           unnest(owners) AS owner, unnest(types) AS type, unnest(keys) AS key, unnest(datas) AS data
                ) given
                WHERE verdict = 0 GROUP BY owner, type
            ) i
            CROSS JOIN LATERAL (
                SELECT num, CASE WHEN disabled_reason IS NULL THEN version END AS version
                FROM hooklane.endpoints
                WHERE owner = i.owner AND (i.type ^@ ANY (type_prefixes) OR i.type = ANY (event_types))
                OFFSET 0
            ) e
            LIMIT most_deliveries + 1
        ) bounded
        WINDOW by_event AS (ORDER BY n)
    ), queued AS (
        INSERT INTO hooklane.deliveries (endpoint, seq, event_seq, size, owner, ordering_key)
        SELECT num, seq, event_seq, size, owner, key FROM fan
        WHERE (SELECT count(*) FROM fan) <= most_deliveries
    )
    SELECT coalesce(array_agg(n), '{}'), coalesce(array_agg(num), '{}'), coalesce(array_agg(version), '{}')
    INTO queued_events, queued_endpoints, queued_versions FROM fan;

    IF cardinality(queued_events) > most_deliveries THEN
        RAISE 'too many deliveries' USING ERRCODE = 'HL001';
    END IF;

    -- `width_bucket` counts the deliveries of the events up to the one given.
    INSERT INTO hooklane.events (seq, fanout, time, owner, id, type, subject, source, ordering_key, traceparent, data)
    SELECT base + n + width_bucket(n - 1, queued), width_bucket(n, queued) - width_bucket(n - 1, queued),
           time, owner, id, type, subject, source, key, traceparent, data
    FROM (
        SELECT generate_series(1, cardinality(ids)) AS n, unnest(verdicts) AS verdict, unnest(times) AS time,
               unnest(owners) AS owner, unnest(ids) AS id, unnest(types) AS type, unnest(subjects) AS subject,
               unnest(sources) AS source, unnest(keys) AS key, unnest(traceparents) AS traceparent, unnest(datas) AS data,
               (SELECT queued_events[:]) AS queued
    ) i
    WHERE verdict = 0;

    top := setval('hooklane.queue_counter', base + cardinality(ids) + cardinality(queued_events));
    COMMIT;
END $$;
