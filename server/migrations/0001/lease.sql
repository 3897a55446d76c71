-- Shards change hands under the log lock, so an outcome commits either before that or not at all.

CREATE FUNCTION hooklane.release(gone bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM hooklane.lock_log();
    DELETE FROM hooklane.servers WHERE id = ANY (gone);
    UPDATE hooklane.endpoints SET held_by = NULL, version = hooklane.next_log_seq()
    WHERE held_by IS NOT NULL AND held_by = ANY (gone);
END $$;

-- Renews a lease. The server keeps the shards in `keep` and the single endpoints in `busy`, gives
-- up the rest, and takes free shards up to its share. `held` is NULL if the lease is lost.
--
-- `this_turn` rises with every call, so a call that was given up and runs late does nothing.
CREATE FUNCTION hooklane.hold(
    server bigint, this_turn bigint, lease_seconds float8, is_leaving boolean, keep bigint, busy bigint[],
    OUT held bigint, OUT share integer
) LANGUAGE plpgsql AS $$
DECLARE
    expired bigint[];
    others bigint;
BEGIN
    PERFORM hooklane.lock_log();
    UPDATE hooklane.servers
    SET expires_at = clock_timestamp() + make_interval(secs => lease_seconds), turn = this_turn, leaving = is_leaving
    WHERE id = server AND turn < this_turn;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    expired := ARRAY(SELECT id FROM hooklane.servers WHERE expires_at < clock_timestamp());
    IF cardinality(expired) > 0 THEN
        PERFORM hooklane.release(expired);
    END IF;

    UPDATE hooklane.endpoints SET held_by = server WHERE num = ANY (busy) AND held_by IS NULL;
    -- The new version wakes the lane on the shard's holder.
    UPDATE hooklane.endpoints SET held_by = NULL, version = hooklane.next_log_seq()
    WHERE held_by = server AND num <> ALL (busy);

    SELECT CASE WHEN is_leaving THEN 0 ELSE ceil(64.0 / count(*) FILTER (WHERE NOT leaving OR id = server)) END,
           coalesce(bit_or(shards) FILTER (WHERE id <> server), 0)
    INTO share, others FROM hooklane.servers;
    SELECT keep | coalesce(bit_or(1::bigint << shard), 0) INTO held FROM (
        SELECT shard FROM generate_series(0, 63) shard WHERE NOT hooklane.in_shards(shard, keep | others)
        LIMIT greatest(share - bit_count(keep::bit(64)), 0)
    ) free;
    UPDATE hooklane.servers SET shards = held WHERE id = server AND shards <> held;
END $$;
