-- Stores events and their deliveries, all or none. The server has matched the patterns and laid out
-- the numbers (model/layout.rs); this checks what that rested on, and writes.

-- Writes the ledger's rows for the numbers that follow `base`. Each slice of an argument would copy all of it,
-- so it is copied once.
CREATE FUNCTION routines.enter_in_ledger(base bigint, drawn_at timestamptz, endpoints bigint[]) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO hooklane.ledger (first_seq, last_seq, at, endpoints)
    SELECT base + n, base + least(n + 127, cardinality(endpoints)), drawn_at, flat[n:n + 127]
    FROM (SELECT endpoints || '{}' AS flat OFFSET 0) once, generate_series(1, cardinality(endpoints), 128) n;
    RETURN FOUND;
END $$;

-- Without a `base`, nothing has been stored. The first three results then say what is in the way, counting
-- from 1. If none does, another server has drained the same inbox rows.
CREATE FUNCTION routines.accept(
    -- For each owner: the version of the subscriptions that were matched, and the database's incarnation
    -- if they were read during the emit's own call. A change since then is as good as a later one,
    -- unless it removed an endpoint.
    owner_names text[], owner_versions bigint[], owner_read_in bigint[],
    -- Whether its events must wait for those in the inbox.
    owner_yields boolean[],
    -- For each event. No two share owner and id. Only an id that the caller chose may be stored already.
    event_offsets integer[], fanouts integer[], owners text[], ids text[], chosen boolean[], types text[],
    subjects text[], sources text[], keys text[], traceparents text[], times timestamptz[], datas bytea[],
    -- For each number: the endpoint of its delivery or 0, and its event.
    number_endpoints bigint[], number_events integer[],
    -- The endpoints whose versions are wanted.
    watched bigint[],
    -- The inbox rows that these events replace.
    drained bigint[],
    OUT behind_inbox integer[], OUT outdated integer[], OUT taken integer[],
    -- For each of `taken`: the fan-out of the stored event, or NULL if that has other content.
    OUT taken_fanouts integer[],
    -- The number that this commit's numbers follow.
    OUT base bigint,
    -- NULL for an endpoint that is disabled, or pulls.
    OUT watched_versions bigint[]
) LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    floor bigint;
    drawn_at timestamptz;
    -- Assigning to it, unlike PERFORM, starts no executor.
    done boolean;
BEGIN
    IF true = ANY (owner_yields) THEN
        floor := routines.inbox_floor();
        IF EXISTS (SELECT FROM hooklane.inbox WHERE num > floor) THEN
            SELECT array_agg(n) INTO behind_inbox FROM generate_subscripts(owner_names, 1) n
            WHERE owner_yields[n] AND EXISTS (SELECT FROM routines.inbox_of(owner_names[n], floor, 1));
            IF behind_inbox IS NOT NULL THEN
                RETURN;
            END IF;
        END IF;
    END IF;

    done := routines.lock_queue() IS NULL;
    SELECT array_agg(n) INTO outdated FROM generate_subscripts(owner_names, 1) n
    LEFT JOIN LATERAL (SELECT * FROM hooklane.owners o WHERE o.owner = owner_names[n] LIMIT 1) o ON true
    WHERE coalesce(o.version, 0) <> owner_versions[n]
      AND (owner_read_in[n] = (SELECT incarnation FROM hooklane.meta)
           AND (owner_versions[n] = 0 OR o.removal_version <= owner_versions[n])) IS NOT true;

    IF cardinality(drained) > 0
       AND (SELECT count(*) FROM hooklane.inbox WHERE num = ANY (drained)) < cardinality(drained) THEN
        RETURN;
    END IF;
    IF true = ANY (chosen) THEN
        SELECT array_agg(n), array_agg(old.fanout) INTO taken, taken_fanouts
        FROM generate_subscripts(ids, 1) n, LATERAL (
            SELECT CASE WHEN (e.type, e.subject, e.ordering_key, e.data) = (types[n], subjects[n], keys[n], datas[n]) OR e.data = ''
                        THEN e.fanout END AS fanout
            FROM hooklane.events e WHERE e.id = ids[n] AND e.owner = owners[n] LIMIT 1
        ) old WHERE chosen[n];
    END IF;
    IF outdated IS NOT NULL OR taken IS NOT NULL THEN
        RETURN;
    END IF;

    IF cardinality(drained) > 0 THEN
        DELETE FROM hooklane.inbox WHERE num = ANY (drained);
    END IF;
    base := routines.draw('hooklane.queue_counter', cardinality(number_endpoints));
    drawn_at := clock_timestamp();
    done := routines.enter_in_ledger(base, drawn_at, number_endpoints);
    WITH stored AS (
        INSERT INTO hooklane.events (seq, fanout, time, owner, id, type, subject, source, ordering_key, traceparent, data)
        SELECT base + event_offsets[n], fanouts[n], times[n], owners[n], ids[n], types[n], subjects[n], sources[n],
               keys[n], traceparents[n], datas[n]
        FROM generate_subscripts(ids, 1) n
    ), queued AS (
        INSERT INTO hooklane.pending (endpoint, seq, event_seq, queued_at, size, ordering_key)
        SELECT endpoint, base + k, base + event_offsets[n], drawn_at, octet_length(datas[n]), keys[n]
        FROM (SELECT generate_subscripts(number_events, 1) AS k, unnest(number_events) AS n,
                     unnest(number_endpoints) AS endpoint) numbers
        WHERE endpoint <> 0
    )
    SELECT array_agg((SELECT e.version FROM hooklane.endpoints e WHERE e.num = w.num AND e.disabled_reason IS NULL AND NOT e.pull))
    INTO watched_versions FROM (SELECT unnest(watched) AS num) w;
END $$;
