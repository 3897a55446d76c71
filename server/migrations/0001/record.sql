-- Whether a server, which holds these shards, may send to an endpoint.
CREATE FUNCTION hooklane.may_send(server bigint, shards bigint, endpoint bigint, held_by bigint) RETURNS boolean
LANGUAGE sql IMMUTABLE RETURN coalesce(held_by = server, hooklane.in_shards(endpoint, shards), false);

-- The endpoint, if it is healthy, still at this version and this server's to send to. The planner
-- inlines a function that returns a set.
CREATE FUNCTION hooklane.if_untroubled(server bigint, endpoint bigint, at_version bigint) RETURNS SETOF bigint
LANGUAGE sql STABLE AS $$
    SELECT num FROM hooklane.endpoints
    WHERE num = endpoint AND version + 0 = at_version AND last_error = ''
      AND hooklane.may_send(server, (SELECT shards FROM hooklane.servers WHERE id = server), num, held_by)
$$;

-- Commits the outcomes that are nearly all there are: successes of untroubled endpoints. Returns the
-- deliveries that were such, and leaves the rest to `record`.
--
-- Unnesting in the select list needs no tuplestore. In a join on the key, the planner could begin
-- with all that waits.
CREATE FUNCTION hooklane.record_successes(
    server bigint, endpoints bigint[], versions bigint[], seqs bigint[], numbers integer[],
    event_ids text[], event_types text[], urls text[], starts timestamptz[], durations bigint[], statuses smallint[]
) RETURNS SETOF bigint LANGUAGE plpgsql AS $$
DECLARE
    -- An assignment, unlike PERFORM, starts no executor.
    locked boolean := hooklane.lock_log() IS NULL;
    base bigint := hooklane.draw('hooklane.log_counter', cardinality(seqs));
BEGIN
    RETURN QUERY WITH taken AS (
        DELETE FROM hooklane.undelivered d
        USING (
            SELECT generate_series(base + 1, base + cardinality(seqs)) AS log_seq, unnest(endpoints) AS endpoint,
                   unnest(versions) AS version, unnest(seqs) AS seq, unnest(numbers) AS number,
                   unnest(event_ids) AS event_id, unnest(event_types) AS event_type, unnest(urls) AS url,
                   unnest(starts) AS started_at, unnest(durations) AS duration_us, unnest(statuses) AS status
        ) o
        WHERE d.ctid = (
            SELECT ctid FROM hooklane.undelivered
            WHERE endpoint = (SELECT * FROM hooklane.if_untroubled(server, o.endpoint, o.version))
              AND state = 1 AND seq = o.seq)
        RETURNING o.*, d.event_seq, d.replay, d.owner
    )
    INSERT INTO hooklane.delivered (log_seq, endpoint, seq, event_seq, started_at, duration_us, number, status,
                                    replay, finishes, owner, event_id, event_type, url)
    SELECT log_seq, endpoint, seq, event_seq, started_at, duration_us, number, status,
           replay, true, owner, event_id, event_type, url
    FROM taken RETURNING seq;
END $$;

-- The same for a single success. An endpoint in strict order waits for this once an event, and arrays
-- would add a sixth to the wait.
CREATE FUNCTION hooklane.record_success(
    server bigint, endpoint_num bigint, version bigint, delivery bigint, number integer,
    event_id text, event_type text, url text, started_at timestamptz, duration_us bigint, status smallint
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    locked boolean := hooklane.lock_log() IS NULL;
    log_seq bigint := hooklane.draw('hooklane.log_counter', 1) + 1;
    taken record;
BEGIN
    DELETE FROM hooklane.undelivered
    WHERE endpoint = (SELECT * FROM hooklane.if_untroubled(server, endpoint_num, version)) AND state = 1 AND seq = delivery
    RETURNING event_seq, replay, owner INTO taken;
    IF FOUND THEN
        INSERT INTO hooklane.delivered (log_seq, endpoint, seq, event_seq, started_at, duration_us, number, status,
                                        replay, finishes, owner, event_id, event_type, url)
        VALUES (log_seq, endpoint_num, delivery, taken.event_seq, started_at, duration_us, number, status,
                taken.replay, true, taken.owner, event_id, event_type, url);
    END IF;
    RETURN FOUND;
END $$;

-- Applies one outcome to its endpoint's health, raises the alerts, and returns the version.
CREATE FUNCTION hooklane.note_health(
    endpoint_num bigint, delivery bigint, event_id text, new_state smallint, cause text,
    key_failures integer, streak integer, probe timestamptz, disable smallint
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    e hooklane.endpoints;
    now_failing boolean;
    about jsonb := jsonb_build_object('delivery_id', 'dlv_' || to_hex(delivery), 'event_id', event_id);
BEGIN
    SELECT * INTO e FROM hooklane.endpoints WHERE num = endpoint_num;
    IF new_state = 2 THEN
        now_failing := e.failing AND EXISTS (
            SELECT FROM hooklane.undelivered WHERE endpoint = e.num AND state = 1 AND failures >= 5 AND failures > 0);
        cause := CASE WHEN now_failing THEN e.last_error ELSE '' END;
    ELSE
        now_failing := e.failing OR greatest(streak, key_failures) >= 5;
    END IF;

    IF now_failing AND NOT e.failing THEN
        PERFORM hooklane.alert(e, 'endpoint.failing', cause, about);
    ELSIF e.failing AND NOT now_failing THEN
        PERFORM hooklane.alert(e, 'endpoint.recovered', e.last_error, about);
    END IF;
    IF new_state = 3 THEN
        PERFORM hooklane.alert(e, 'delivery.failed', cause, about);
    END IF;
    IF disable IS NOT NULL AND e.disabled_reason IS NULL THEN
        PERFORM hooklane.alert(e, 'endpoint.disabled', cause, about || jsonb_build_object(
            'reason', (ARRAY['requested', 'retries_exhausted', 'consecutive_failures', 'gone'])[disable]));
        e.disabled_reason := disable;
        e.version := hooklane.next_log_seq();
    END IF;

    UPDATE hooklane.endpoints
    SET (failing, last_error, consecutive_failures, probe_at, disabled_reason, version)
        = (now_failing, cause, streak, probe, e.disabled_reason, e.version)
    WHERE num = e.num AND (failing, last_error, consecutive_failures, probe_at, version)
          IS DISTINCT FROM (now_failing, cause, streak, probe, e.version);
    RETURN e.version;
END $$;

-- Commits any outcomes. Returns each one's endpoint version, or NULL where the
-- endpoint is gone or no longer this server's; those outcomes change nothing.
--
-- It is safe to repeat: an outcome applies only while its delivery has one attempt fewer. A failure
-- judged under an old version is logged, but its verdict is dropped, since an operator has stepped in.
CREATE FUNCTION hooklane.record(
    server bigint, endpoints bigint[], versions bigint[], seqs bigint[], numbers integer[],
    states smallint[], failure_counts integer[], excuses boolean[], next_attempts timestamptz[],
    streaks integer[], probes timestamptz[], disables smallint[],
    event_ids text[], event_types text[], urls text[],
    starts timestamptz[], durations bigint[], statuses smallint[], errors text[], responses bytea[]
) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    base bigint;
    held bigint;
    current_versions bigint[];
    notable integer[];
    i integer;
BEGIN
    PERFORM hooklane.lock_log();
    base := hooklane.draw('hooklane.log_counter', cardinality(seqs));
    SELECT shards INTO held FROM hooklane.servers WHERE id = server;

    -- The lateral joins and the writes by ctid leave the planner no choice, so a plan made while
    -- the tables were empty stays good. The log lock keeps every other update off these rows.
    WITH outcome AS MATERIALIZED (
        SELECT o.*, e.owner, e.version AS current_version, e.troubled, d.ctid AS row,
               o.state = 2 OR (o.version = e.version AND d.state = 1) AS applies
        FROM unnest(endpoints, versions, seqs, numbers, states, failure_counts, excuses, next_attempts,
                    event_ids, event_types, urls, starts, durations, statuses, errors, responses)
             WITH ORDINALITY o(endpoint, version, seq, number, state, failures, excused, next_attempt_at,
                               event_id, event_type, url, started_at, duration_us, status, error, response, n)
        LEFT JOIN LATERAL (
            SELECT owner, version, consecutive_failures > 0 OR last_error <> '' AS troubled
            FROM hooklane.endpoints
            WHERE num = o.endpoint AND hooklane.may_send(server, held, num, held_by) LIMIT 1
        ) e ON true
        LEFT JOIN LATERAL (
            SELECT ctid, state FROM hooklane.undelivered
            WHERE e.version IS NOT NULL AND state + 0 = ANY ('{1,4}') AND seq + 0 = o.seq
              AND attempt_count = o.number - 1 LIMIT 1
        ) d ON true
    ), updated AS (
        UPDATE hooklane.undelivered d
        SET attempt_count = o.number,
            state = CASE WHEN o.applies THEN o.state ELSE d.state END,
            failures = CASE WHEN o.applies THEN o.failures ELSE d.failures END,
            excused = CASE WHEN o.applies THEN o.excused ELSE d.excused END,
            next_attempt_at = CASE WHEN o.applies THEN o.next_attempt_at END,
            finished_seq = CASE WHEN o.applies AND o.state <> 1 THEN base + o.n ELSE d.finished_seq END
        FROM outcome o WHERE d.ctid = o.row AND o.state <> 2
    ), logged AS (
        INSERT INTO hooklane.other_attempts (seq, endpoint, delivery, started_at, duration_us, next_attempt_at, number,
                                             status, success, finishes, owner, event_id, event_type, url, error, response)
        SELECT base + n, endpoint, seq, started_at, duration_us, CASE WHEN applies THEN next_attempt_at END, number,
               status, false, applies AND state <> 1, owner, event_id, event_type, url, error, response
        FROM outcome WHERE row IS NOT NULL AND state <> 2
    ), taken AS (
        DELETE FROM hooklane.undelivered d USING outcome o WHERE d.ctid = o.row AND o.state = 2
        RETURNING o.*, d.event_seq, d.replay, d.state = 1 AS finishes
    ), moved AS (
        INSERT INTO hooklane.delivered (log_seq, endpoint, seq, event_seq, started_at, duration_us, number, status,
                                        replay, finishes, owner, event_id, event_type, url)
        SELECT base + n, endpoint, seq, event_seq, started_at, duration_us, number, status,
               replay, finishes, owner, event_id, event_type, url
        FROM taken
    )
    SELECT array_agg(current_version ORDER BY n),
           array_agg(n ORDER BY n) FILTER (
               WHERE row IS NOT NULL AND applies
                 AND (troubled OR endpoint IN (SELECT endpoint FROM outcome WHERE state <> 2)))
    INTO current_versions, notable FROM outcome;

    FOREACH i IN ARRAY coalesce(notable, '{}') LOOP
        current_versions[i] := hooklane.note_health(
            endpoints[i], seqs[i], event_ids[i], states[i], errors[i],
            failure_counts[i], streaks[i], probes[i], disables[i]);
    END LOOP;
    RETURN current_versions;
END $$;
