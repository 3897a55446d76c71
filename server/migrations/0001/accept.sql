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
    -- The queue counter before, and the number that this commit's numbers follow. Each event takes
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

    -- Patterns are matched once for each owner and type, since an owner can have thousands of endpoints.
    SELECT coalesce(array_agg(n), '{}'), coalesce(array_agg(num), '{}'), coalesce(array_agg(version), '{}')
    INTO queued_events, queued_endpoints, queued_versions
    FROM (
        SELECT * FROM (
            SELECT unnest(i.ns) AS n, e.num, e.version
            FROM (
                SELECT owners[n] AS owner, types[n] AS type, array_agg(n) AS ns
                FROM generate_series(1, cardinality(ids)) n WHERE verdicts[n] = 0 GROUP BY 1, 2
            ) i
            CROSS JOIN LATERAL (
                SELECT num, CASE WHEN disabled_reason IS NULL THEN version END AS version
                FROM hooklane.endpoints
                WHERE owner = i.owner AND (i.type ^@ ANY (type_prefixes) OR i.type = ANY (event_types))
                OFFSET 0
            ) e
            LIMIT most_deliveries + 1
        ) bounded ORDER BY n
    ) in_order;
    IF cardinality(queued_events) > most_deliveries THEN
        RAISE 'too many deliveries' USING ERRCODE = 'HL001';
    END IF;

    previous := nextval('hooklane.queue_counter') - 1;
    base := greatest(previous + 1, hooklane.now_seq());

    -- `width_bucket(n, queued_events)` is how many deliveries the first n events have. A subquery makes
    -- one flat copy of the variable, which each call would otherwise make for itself.
    WITH queued AS (
        INSERT INTO hooklane.undelivered (endpoint, seq, event_seq, size, owner, ordering_key)
        SELECT queued_endpoints[k], base + n + k, base + n + width_bucket(n - 1, (SELECT queued_events[:])),
               octet_length(datas[n]), owners[n], keys[n]
        FROM unnest(queued_events) WITH ORDINALITY q(n, k)
    )
    INSERT INTO hooklane.events (seq, fanout, time, owner, id, type, subject, source, ordering_key, traceparent, data)
    SELECT base + n + earlier, width_bucket(n, (SELECT queued_events[:])) - earlier, times[n], owners[n], ids[n],
           types[n], subjects[n], sources[n], keys[n], traceparents[n], datas[n]
    FROM (SELECT n, width_bucket(n - 1, (SELECT queued_events[:])) AS earlier
          FROM generate_series(1, cardinality(ids)) n WHERE verdicts[n] = 0) stored;

    top := setval('hooklane.queue_counter', base + cardinality(ids) + cardinality(queued_events));
    COMMIT;
END $$;
