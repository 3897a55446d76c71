-- The locks, in the order in which they are taken: queue, log, fold, other rows, the row of `meta`.
-- Each is taken inside one autocommit call, so a frozen server cannot keep it. Whoever waits for
-- several deliveries holds the log lock, but for the purge, which takes them in the order of their ctid.
-- 1752132715 is "hook" in ASCII.
CREATE FUNCTION hooklane.lock_queue() RETURNS void
LANGUAGE sql RETURN pg_advisory_xact_lock(1752132715, 1);

CREATE FUNCTION hooklane.lock_log() RETURNS void
LANGUAGE sql RETURN pg_advisory_xact_lock(1752132715, 2);

CREATE FUNCTION hooklane.lock_fold() RETURNS void
LANGUAGE sql RETURN pg_advisory_xact_lock(1752132715, 3);

CREATE FUNCTION hooklane.now_seq() RETURNS bigint
LANGUAGE sql RETURN (date_part('epoch', clock_timestamp()) * 1e6)::bigint;

-- Draws `amount` numbers, which follow the one returned. The caller holds the counter's lock.
CREATE FUNCTION hooklane.draw(counter regclass, amount bigint) RETURNS bigint
LANGUAGE sql RETURN setval(counter, greatest(nextval(counter), hooklane.now_seq()) + amount) - amount;

CREATE FUNCTION hooklane.next_log_seq() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM hooklane.lock_log();
    RETURN hooklane.draw('hooklane.log_counter', 1) + 1;
END $$;

CREATE FUNCTION hooklane.in_shards(endpoint bigint, shards bigint) RETURNS boolean
LANGUAGE sql IMMUTABLE RETURN (shards >> (endpoint % 64)::integer) & 1 = 1;

-- The newest committed number of each counter.
CREATE FUNCTION hooklane.queue_top() RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN greatest(
        (SELECT seq + fanout FROM hooklane.events ORDER BY seq DESC LIMIT 1),
        (SELECT greatest(requeued, folded_queue) FROM hooklane.meta));
END $$;

CREATE FUNCTION hooklane.attempts_top() RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN greatest((SELECT max(seq) FROM hooklane.attempts), (SELECT log_horizon FROM hooklane.meta));
END $$;
