-- How endpoints are doing, in the order given. The counts are what the last fold has summed up, and the rest.
-- Planning this takes longer than running it for a few endpoints, so its plan is kept.
CREATE FUNCTION routines.statuses(nums bigint[]) RETURNS TABLE (
    num bigint, trouble integer, id text, owner text, settings jsonb, created_at timestamptz, disabled_reason text,
    consecutive_failures integer, updated_at timestamptz, key_id bigint, sealed bytea, failing boolean, stalled boolean,
    last_error text, pending bigint, delivered bigint, head bigint, oldest_at timestamptz, next_attempt_at timestamptz,
    behind boolean, seconds float8, failed smallint, pulled_at timestamptz, batch_size integer
) LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT e.num, e.trouble, e.id, e.owner, e.settings, e.created_at, e.disabled_reason, e.consecutive_failures,
           coalesce(e.updated_at, e.created_at), e.key_id, e.sealed,
           e.failing_upto IS NOT NULL, e.stalled AND e.disabled_reason IS NULL, e.last_error,
           t.pending - since.count
               + (SELECT count(*) FROM routines.deliveries_to(e.num) WHERE seq > m.folded_queue)
               + (SELECT coalesce(sum(c.pending), 0)::bigint FROM hooklane.tally_changes c
                  WHERE endpoint = e.num AND log_seq > m.folded_log),
           t.delivered + since.count, oldest.seq, oldest.queued_at,
           CASE WHEN e.disabled_reason IS NULL AND (e.last_error <> '' OR oldest.attempt_count > 0) AND oldest.seq IS NOT NULL
                THEN greatest(e.probe_at, routines.next_retry(e.num, e.round)) END,
           e.behind AND e.disabled_reason IS NULL AND oldest.seq IS NOT NULL, lately.seconds, lately.failed,
           (SELECT handed_at FROM hooklane.pages WHERE e.behind AND endpoint = e.num),
           (SELECT size FROM routines.batch_of(lately.newest) WHERE e.behind)
    FROM unnest(nums) WITH ORDINALITY w(wanted, place)
    CROSS JOIN LATERAL (SELECT * FROM hooklane.endpoints WHERE num = w.wanted LIMIT 1) e
    CROSS JOIN (SELECT * FROM hooklane.meta LIMIT 1) m
    CROSS JOIN LATERAL (SELECT * FROM hooklane.tallies WHERE endpoint = e.num LIMIT 1) t
    CROSS JOIN routines.delivered_since(e.num, m.folded_log) since
    LEFT JOIN LATERAL (SELECT * FROM routines.pending_to(e.num) ORDER BY seq LIMIT 1) oldest ON true
    CROSS JOIN LATERAL (
        SELECT avg(duration_us)::float8 / 1e6 AS seconds, max(seq) AS newest, max(status) FILTER (WHERE NOT success) AS failed
        FROM (SELECT * FROM routines.attempts_to(e.num, 9e18::bigint, false, 20) WHERE e.behind OFFSET 0) a
    ) lately
    ORDER BY w.place;
END $$;

-- Writes an endpoint's row of `endpoint_texts` anew. The caller holds the log lock.
CREATE FUNCTION routines.note_text(endpoint_num bigint) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    first bigint := endpoint_num & ~15;
BEGIN
    INSERT INTO hooklane.endpoint_texts (first_num, haystacks)
    SELECT first, coalesce(string_agg(haystack, E'\n'), '') FROM hooklane.endpoints WHERE num BETWEEN first AND first + 15
    ON CONFLICT (first_num) DO UPDATE SET haystacks = excluded.haystacks WHERE endpoint_texts.haystacks <> excluded.haystacks;
END $$;

-- The numbers of the endpoints that may have a text. NULL if they are so many that a walk in order soon fills a page.
CREATE FUNCTION routines.endpoints_with(wanted text) RETURNS bigint[] LANGUAGE sql STABLE SET enable_seqscan = on AS $$
    SELECT CASE WHEN count(*) < 500 * 16 THEN coalesce(array_agg(first_num + n), '{}') END
    FROM (SELECT first_num FROM hooklane.endpoint_texts WHERE strpos(haystacks, wanted) > 0 LIMIT 500) found, generate_series(0, 15) n
$$;
