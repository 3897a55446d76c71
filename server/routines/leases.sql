-- Shards change hands under the log lock, so an outcome commits either before that or not at all.
-- Renewing a lease changes no shard, and is a plain statement that takes no such lock.

CREATE FUNCTION routines.in_shards(endpoint bigint, shards bigint) RETURNS boolean
LANGUAGE sql IMMUTABLE RETURN (shards >> (endpoint % 64)::integer) & 1 = 1;

-- Whether a lease may send to an endpoint. Its `shards` are NULL if it has ended or is void. It must lack
-- none of the shards that it needs: the endpoint's, or none if it holds the endpoint itself. `shards` stands only
-- once, or Postgres would not inline this where that is a subquery.
CREATE FUNCTION routines.may_send(lease bigint, shards bigint, endpoint bigint, held_by bigint) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN ((~shards) & CASE WHEN held_by IS NULL THEN 1::bigint << (endpoint % 64)::integer WHEN held_by = lease THEN 0 END = 0) IS true;

CREATE FUNCTION routines.shards_of(lease bigint) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT shards FROM hooklane.leases WHERE id = lease AND NOT void);
END $$;

-- Gives the endpoints that a lease holds singly, but for `busy`, to their shards. The new version wakes
-- each one's lane there.
CREATE FUNCTION routines.let_go(lease bigint, busy bigint[]) RETURNS void LANGUAGE sql AS $$
    UPDATE hooklane.endpoints SET held_by = NULL, version = nextval('hooklane.log_counter')
    WHERE held_by = lease AND num <> ALL (busy)
$$;

-- Ends a lease. If a turn is given, only if it has not been renewed since.
CREATE FUNCTION routines.end_lease(lease bigint, at_turn bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM routines.lock_log();
    DELETE FROM hooklane.leases WHERE id = lease AND turn = coalesce(at_turn, turn);
    IF FOUND OR at_turn IS NULL THEN
        PERFORM routines.let_go(lease, '{}');
    END IF;
END $$;

-- Gives a lease those of `wanted` that no other has, and the single endpoints in `busy`. It loses
-- all else. Returns its shards, or NULL if it has ended.
--
-- `this_turn` rises with every call, so a call that was given up and runs late does nothing.
CREATE FUNCTION routines.hold_shards(lease bigint, this_turn bigint, is_leaving boolean, wanted bigint, busy bigint[])
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    held bigint;
BEGIN
    PERFORM routines.lock_log();
    UPDATE hooklane.leases
    SET shards = wanted & ~(SELECT coalesce(bit_or(shards), 0) FROM hooklane.leases WHERE id <> lease),
        shards_turn = this_turn, leaving = is_leaving
    WHERE id = lease AND NOT void AND shards_turn < this_turn
    RETURNING shards INTO held;
    IF FOUND THEN
        UPDATE hooklane.endpoints SET held_by = lease WHERE num = ANY (busy) AND held_by IS NULL;
        PERFORM routines.let_go(lease, busy);
    END IF;
    RETURN held;
END $$;
