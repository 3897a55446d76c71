-- Finding events and deliveries by a term or by time. The index covers the numbers up to
-- `meta.indexed_queue`, and the newest are read directly, so a result is always complete.

-- Adds a stretch to the index, or returns false if another server has. A term's events are those from its start
-- up to its end in `seqs`. Each slice of an argument would copy all of it, so it is copied once.
CREATE FUNCTION routines.index_stretch(after bigint, upto bigint, terms integer[], starts integer[], ends integer[], seqs bigint[])
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock(1752132715, 5) THEN
        RETURN false;
    ELSIF (SELECT indexed_queue FROM hooklane.meta) <> after THEN
        RETURN false;
    END IF;
    INSERT INTO hooklane.indexed_stretches (first_seq, last_seq, earliest, latest)
    SELECT after + 1, upto, coalesce(min(at), 'infinity'), coalesce(max(at), '-infinity') FROM routines.ledger_over(after, upto);
    INSERT INTO hooklane.event_terms (stretch, term, seqs)
    SELECT after + 1, terms[n], flat[starts[n]:ends[n]]
    FROM (SELECT seqs || '{}' AS flat OFFSET 0) once, generate_subscripts(terms, 1) n;
    UPDATE hooklane.meta SET indexed_queue = upto;
    RETURN true;
END $$;

-- The first and the last queue number that were drawn in a time range, or NULL if none was. If the clock
-- has stepped, some between them may lie outside it. A ledger row from format 1 has the time of its first
-- number, and the others are up to 127 µs later.
CREATE FUNCTION routines.numbers_between(start_time timestamptz, end_time timestamptz, OUT first bigint, OUT last bigint)
LANGUAGE sql STABLE AS $$
    WITH stretches AS MATERIALIZED (
        SELECT first_seq, last_seq FROM hooklane.indexed_stretches WHERE latest >= start_time - interval '127 us' AND earliest < end_time
        UNION ALL
        SELECT indexed_queue + 1, routines.queue_top() FROM hooklane.meta
    )
    SELECT (SELECT l.first_seq FROM (SELECT * FROM stretches ORDER BY first_seq) s, LATERAL (
                SELECT first_seq FROM routines.ledger_over(s.first_seq - 1, s.last_seq)
                WHERE at >= start_time - interval '127 us' AND at < end_time ORDER BY first_seq LIMIT 1) l LIMIT 1),
           (SELECT l.last_seq FROM (SELECT * FROM stretches ORDER BY first_seq DESC) s, LATERAL (
                SELECT last_seq FROM routines.ledger_over(s.first_seq - 1, s.last_seq)
                WHERE at >= start_time - interval '127 us' AND at < end_time ORDER BY first_seq DESC LIMIT 1) l LIMIT 1)
$$;

-- The numbers of the events that may have a term, newest first: all those above `edge`, and below it
-- those that the index names. The caller's limit ends the walk.
CREATE FUNCTION routines.candidates(wanted integer, edge bigint, first bigint, last bigint) RETURNS TABLE (seq bigint)
LANGUAGE sql STABLE AS $$
    (SELECT seq FROM hooklane.events WHERE seq > edge AND seq >= first AND seq <= last ORDER BY seq DESC OFFSET 0)
    UNION ALL
    (SELECT seq FROM (
        SELECT unnest(seqs) AS seq FROM (
            SELECT seqs FROM hooklane.event_terms
            WHERE term = wanted AND stretch <= least(edge, last)
              AND stretch >= coalesce((SELECT max(first_seq) FROM hooklane.indexed_stretches WHERE first_seq <= first), 0)
            ORDER BY stretch DESC OFFSET 0
        ) stretches
     ) named WHERE seq >= first AND seq <= least(edge, last))
$$;

-- The same, oldest first.
CREATE FUNCTION routines.candidates_ascending(wanted integer, edge bigint, first bigint, last bigint)
RETURNS TABLE (seq bigint) LANGUAGE sql STABLE AS $$
    (SELECT seq FROM (
        SELECT seqs[n] AS seq FROM (
            SELECT seqs, generate_subscripts(seqs, 1, true) AS n FROM (
                SELECT seqs || '{}' AS seqs FROM hooklane.event_terms
                WHERE term = wanted AND stretch <= least(edge, last)
                  AND stretch >= coalesce((SELECT max(first_seq) FROM hooklane.indexed_stretches WHERE first_seq <= first), 0)
                ORDER BY stretch OFFSET 0
            ) stretches
        ) places
     ) named WHERE seq >= first AND seq <= least(edge, last))
    UNION ALL
    (SELECT seq FROM hooklane.events WHERE seq > edge AND seq >= first AND seq <= last ORDER BY seq OFFSET 0)
$$;
