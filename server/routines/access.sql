-- How rows are found.
--
-- The queue is often empty when it is analyzed. All of a table's indexes then look alike to the planner,
-- whatever backlog follows, and it may pick one that reads the whole of it. So where a table has two
-- indexes that could serve, the accessor leaves the planner only the right one. Those in `LANGUAGE sql`
-- are inlined, so a caller's conditions on `seq`, its order and its limit reach the index.
--
-- Two idioms, here and in other statements, keep a plan in the order in which it is written:
--   `(… OFFSET 0)` runs that subquery as it stands. No outer condition or join is moved into it.
--   `LATERAL (… LIMIT 1)` looks one row up for each outer row. The planner cannot turn that join around.
--
-- The API's sessions plan each statement anew, even inside a routine. One that they call for each of many
-- rows sets `plan_cache_mode`, or most of its time would go to planning.

-- The ledger's rows that hold any number after `after`, up to `upto`.
CREATE FUNCTION routines.ledger_over(after bigint, upto bigint) RETURNS SETOF hooklane.ledger
LANGUAGE sql STABLE AS $$
    SELECT * FROM hooklane.ledger
    WHERE first_seq >= coalesce((SELECT max(first_seq) FROM hooklane.ledger WHERE first_seq <= after), 0)
      AND first_seq <= upto AND last_seq > after
$$;

-- The numbers of deliveries after `after`, up to `upto`. A delivery may have been removed since.
CREATE FUNCTION routines.numbered(after bigint, upto bigint) RETURNS TABLE (seq bigint, endpoint bigint)
LANGUAGE sql STABLE AS $$
    SELECT seq, endpoints[seq - first_seq + 1] FROM (
        SELECT first_seq, endpoints, generate_series(greatest(first_seq, after + 1), least(last_seq, upto)) AS seq
        FROM routines.ledger_over(after, upto)
    ) numbers WHERE endpoints[seq - first_seq + 1] <> 0
$$;

CREATE FUNCTION routines.states() RETURNS text[]
LANGUAGE sql IMMUTABLE RETURN '{pending,delivered,failed,skipped,filtered}'::text[];

-- An endpoint's deliveries in any state. The key of `abandoned` begins with the state, so all are named.
CREATE FUNCTION routines.deliveries_to(endpoint_num bigint) RETURNS SETOF hooklane.deliveries
LANGUAGE sql STABLE AS $$
    SELECT * FROM hooklane.deliveries WHERE state = ANY (routines.states()) AND endpoint = endpoint_num
$$;

-- `LIMIT` makes it one look-up for each of the caller's rows, and never a join that begins here.
CREATE FUNCTION routines.delivery(endpoint_num bigint, number bigint) RETURNS SETOF hooklane.deliveries
LANGUAGE sql STABLE AS $$
    SELECT * FROM routines.deliveries_to(endpoint_num) WHERE seq = number LIMIT 1
$$;

-- An event's deliveries: those that it began with, and its replays. `OFFSET 0` keeps the caller's
-- conditions out.
CREATE FUNCTION routines.deliveries_of(event bigint, fanout integer) RETURNS SETOF hooklane.deliveries
LANGUAGE sql STABLE AS $$
    SELECT d.* FROM (
        SELECT seq, endpoint FROM routines.numbered(event, event + fanout)
        UNION ALL
        SELECT seq, endpoint FROM hooklane.replays WHERE event_seq = event
    ) n, routines.delivery(n.endpoint, n.seq) d OFFSET 0
$$;

-- The same for one endpoint.
CREATE FUNCTION routines.deliveries_to_of(endpoint_num bigint, event bigint) RETURNS SETOF hooklane.deliveries
LANGUAGE sql STABLE AS $$
    SELECT d.* FROM (SELECT fanout FROM hooklane.events WHERE seq = event LIMIT 1) e, LATERAL (
        SELECT * FROM routines.deliveries_to(endpoint_num) WHERE seq > event AND seq <= event + e.fanout OFFSET 0
    ) d
    UNION ALL
    SELECT d.* FROM hooklane.replays r, routines.delivery(endpoint_num, r.seq) d
    WHERE r.event_seq = event AND r.endpoint = endpoint_num OFFSET 0
$$;

-- The endpoints that may have a pending delivery.
CREATE FUNCTION routines.backlogged() RETURNS TABLE (endpoint bigint) LANGUAGE sql STABLE AS $$
    SELECT endpoint FROM hooklane.tallies WHERE backlogged
    UNION
    SELECT endpoint FROM routines.numbered((SELECT folded_queue FROM hooklane.meta), 9e18::bigint)
    EXCEPT
    SELECT endpoint FROM hooklane.purges
$$;

-- Nothing of an endpoint is pending at or below this. Its rows there are dead until the next vacuum.
CREATE FUNCTION routines.floor_of(endpoint_num bigint) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT floor FROM hooklane.tallies WHERE endpoint = endpoint_num);
END $$;

CREATE FUNCTION routines.pending_to(endpoint_num bigint) RETURNS SETOF hooklane.pending
LANGUAGE sql STABLE AS $$
    SELECT * FROM hooklane.pending
    WHERE endpoint = endpoint_num AND seq > (SELECT floor FROM hooklane.tallies WHERE endpoint = endpoint_num)
$$;

-- The first that wait with one key. `= ANY` keeps the key in the sort order, which only its index gives.
CREATE FUNCTION routines.pending_with(endpoint_num bigint, key text, after bigint, upto bigint, most bigint)
RETURNS SETOF hooklane.pending LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
BEGIN
    RETURN QUERY SELECT * FROM hooklane.pending
    WHERE ordering_key = ANY (ARRAY[key]) AND ordering_key <> ''
      AND endpoint = endpoint_num AND seq > greatest(after, routines.floor_of(endpoint_num)) AND seq <= upto
    ORDER BY ordering_key, seq LIMIT most;
END $$;

-- When an endpoint's next retry is due. Only `pending_by_retry` has the sum.
CREATE FUNCTION routines.next_retry(endpoint_num bigint, in_round integer) RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT min(next_attempt_at) FROM hooklane.pending
            WHERE endpoint + 0 = endpoint_num AND round = in_round AND next_attempt_at IS NOT NULL);
END $$;

-- An endpoint's deliveries in one state. They can be read in order.
CREATE FUNCTION routines.deliveries_in(endpoint_num bigint, wanted text) RETURNS SETOF hooklane.deliveries
LANGUAGE sql STABLE AS $$
    SELECT * FROM hooklane.deliveries
    WHERE state = wanted AND endpoint = endpoint_num
      AND seq > CASE wanted WHEN 'pending' THEN routines.floor_of(endpoint_num) ELSE 0 END
$$;

-- The failed, the skipped or the filtered deliveries of all endpoints, spelled as `abandoned_in_queue_order` has them.
CREATE FUNCTION routines.abandoned_as(wanted text)
RETURNS TABLE (place tid, endpoint bigint, seq bigint, finished_seq bigint) LANGUAGE sql STABLE AS $$
    SELECT ctid, endpoint + 0, seq + 0, finished_seq FROM hooklane.abandoned WHERE state || '' = wanted
$$;

-- The events with an id, of one owner or with '' of all. A broadcast gives very many the same.
CREATE FUNCTION routines.events_named(wanted text, of_owner text) RETURNS SETOF hooklane.events LANGUAGE sql STABLE AS $$
    (SELECT * FROM hooklane.events WHERE id = wanted AND of_owner = '' OFFSET 0)
    UNION ALL
    (SELECT * FROM hooklane.events WHERE id = wanted AND owner = of_owner OFFSET 0)
$$;

-- The index's rows for a stretch, spelled as `event_terms_by_stretch` has them.
CREATE FUNCTION routines.terms_of(first_seq bigint) RETURNS TABLE (place tid, seqs bigint[])
LANGUAGE sql STABLE AS $$
    SELECT ctid, seqs FROM hooklane.event_terms WHERE stretch + 0 = first_seq
$$;

-- An endpoint's newest attempts below a number. With `endpoint =`, the planner could walk the whole
-- log by number and pass over those of others. A row comparison with a bound keeps the endpoint in
-- the sort order, which only the indexes by endpoint give.
CREATE FUNCTION routines.attempts_to(endpoint_num bigint, before bigint, failures_only boolean, most bigint)
RETURNS SETOF hooklane.attempts LANGUAGE sql STABLE AS $$
    SELECT * FROM hooklane.attempts
    WHERE (endpoint, seq) < (endpoint_num, before) AND endpoint >= endpoint_num AND NOT (failures_only AND success)
    ORDER BY endpoint DESC, seq DESC LIMIT most
$$;

-- The same for its failures and test pings, oldest first.
CREATE FUNCTION routines.other_attempts_after(endpoint_num bigint, after bigint, most bigint)
RETURNS TABLE (place tid, seq bigint) LANGUAGE sql STABLE AS $$
    SELECT ctid, seq FROM hooklane.other_attempts
    WHERE (endpoint, seq) > (endpoint_num, after) AND endpoint <= endpoint_num ORDER BY endpoint, seq LIMIT most
$$;

-- The same for one delivery. Its success is found as the delivery, which `OFFSET 0` keeps apart from
-- any condition on the log number.
CREATE FUNCTION routines.attempts_of(endpoint_num bigint, delivery_seq bigint, before bigint, most bigint)
RETURNS SETOF hooklane.attempts LANGUAGE sql STABLE AS $$
    (SELECT seq, endpoint, delivery, started_at, duration_us, next_attempt_at, number, status, success,
            event_id, event_type, url, error, response
     FROM hooklane.other_attempts WHERE (delivery, seq) < (delivery_seq, before) AND delivery >= delivery_seq
     ORDER BY delivery DESC, seq DESC LIMIT most)
    UNION ALL
    SELECT log_seq, endpoint, seq, started_at, duration_us, NULL, number, status, true, event_id, event_type, url, '', ''
    FROM (SELECT * FROM hooklane.delivered WHERE endpoint = endpoint_num AND seq = delivery_seq OFFSET 0) d
    WHERE log_seq < before
$$;

-- The batch that carried an attempt, if any did.
CREATE FUNCTION routines.batch_of(attempt bigint) RETURNS SETOF hooklane.batches LANGUAGE sql STABLE AS $$
    SELECT * FROM (SELECT * FROM hooklane.batches WHERE first_seq <= attempt ORDER BY first_seq DESC LIMIT 1) nearest
    WHERE attempt < first_seq + size
$$;

-- How many of an endpoint's deliveries have succeeded since a log number, by `delivered_in_log_order`.
CREATE FUNCTION routines.delivered_since(endpoint_num bigint, after bigint) RETURNS TABLE (count bigint)
LANGUAGE sql STABLE AS $$
    SELECT count(*) FROM hooklane.delivered WHERE endpoint + 0 = endpoint_num AND log_seq > after
$$;

-- No row at or below this is in the inbox, as far as this snapshot sees. See inbox.sql.
CREATE FUNCTION routines.inbox_floor() RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT least(inbox_floor, (
                SELECT min(floor) FROM unnest(inbox_writers, inbox_writer_floors) w(writer, floor)
                WHERE pg_visible_in_snapshot(writer, pg_current_snapshot())))
            FROM hooklane.meta);
END $$;

-- An owner's oldest rows in the inbox. The row comparison keeps the owner in the sort order, as above.
CREATE FUNCTION routines.inbox_of(wanted text, after bigint, most bigint)
RETURNS TABLE (address tid, owner text, num bigint, size integer) LANGUAGE sql STABLE AS $$
    SELECT ctid, owner, num, octet_length(data) FROM hooklane.inbox
    WHERE (owner, num) > (wanted, after) AND owner <= wanted ORDER BY owner, num LIMIT most
$$;
