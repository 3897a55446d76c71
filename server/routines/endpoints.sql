-- Creating, changing and removing endpoints. Each routine takes its locks first, so that the statements
-- after that see all that was committed before.

-- False if its owner has `most` already.
CREATE FUNCTION routines.create_endpoint(
    new_id text, new_owner text, new_settings jsonb, new_key_id bigint, new_sealed bytea, disabled boolean, most bigint
) RETURNS boolean LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    now_seq bigint := routines.next_log_seq();
    new_num bigint;
BEGIN
    INSERT INTO hooklane.owners AS o (owner, version, removal_version, endpoint_count) VALUES (new_owner, now_seq, now_seq, 1)
    ON CONFLICT (owner) DO UPDATE SET version = now_seq, endpoint_count = o.endpoint_count + 1 WHERE o.endpoint_count < most;
    IF FOUND THEN
        WITH created AS (
            INSERT INTO hooklane.endpoints (id, owner, settings, key_id, sealed, disabled_reason, version)
            VALUES (new_id, new_owner, new_settings, new_key_id, new_sealed, CASE WHEN disabled THEN 'requested' END, now_seq)
            RETURNING num
        )
        INSERT INTO hooklane.tallies (endpoint) SELECT num FROM created RETURNING endpoint INTO new_num;
        PERFORM routines.note_text(new_num);
    END IF;
    RETURN new_num IS NOT NULL;
END $$;

-- The caller holds the log lock.
CREATE FUNCTION routines.disable(endpoint_num bigint, reason text, cause text, about jsonb, who jsonb DEFAULT '{}') RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    e hooklane.endpoints;
BEGIN
    UPDATE hooklane.endpoints SET disabled_reason = reason, version = nextval('hooklane.log_counter'), probe_at = NULL,
                                  updated_at = now()
    WHERE num = endpoint_num AND disabled_reason IS NULL RETURNING * INTO e;
    IF FOUND THEN
        PERFORM routines.alert(e, 'endpoint.disabled', cause, about || jsonb_build_object('reason', reason)),
                routines.audit_state(e, NULL, who);
    END IF;
END $$;

CREATE FUNCTION routines.set_enabled(endpoint_num bigint, enable boolean, who jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    e hooklane.endpoints;
    old_reason text;
BEGIN
    -- An emit that found the endpoint disabled tells no lane, so it must commit before an enable.
    PERFORM routines.lock_queue(), routines.lock_log();
    IF NOT enable THEN
        PERFORM routines.disable(endpoint_num, 'requested', 'requested', '{}', who);
        RETURN;
    END IF;
    SELECT disabled_reason INTO old_reason FROM hooklane.endpoints WHERE num = endpoint_num;
    UPDATE hooklane.endpoints
    SET disabled_reason = NULL, version = nextval('hooklane.log_counter'), probe_at = NULL, consecutive_failures = 0,
        round = round + 1, retries_round = round + 1, updated_at = now()
    WHERE num = endpoint_num AND disabled_reason IS NOT NULL RETURNING * INTO e;
    IF FOUND THEN
        PERFORM routines.alert(e, 'endpoint.enabled', 'requested'), routines.audit_state(e, old_reason, who);
    END IF;
END $$;

-- False if the endpoint has changed since `read_at_version`. A change that may mend it ends every
-- wait, and one to pull all trouble with sending. Unless `enable` is NULL, the same commit enables or disables it.
CREATE FUNCTION routines.update_endpoint(
    endpoint_num bigint, read_at_version bigint, new_settings jsonb, new_key_id bigint, new_sealed bytea, enable boolean,
    may_mend boolean, entry jsonb
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    e hooklane.endpoints;
    now_seq bigint;
BEGIN
    -- An emit tells no lane of a pull endpoint, so a change to push is like an enable.
    PERFORM routines.lock_queue() FROM hooklane.endpoints WHERE num = endpoint_num AND (enable IS NOT NULL OR pull);
    now_seq := routines.next_log_seq();
    SELECT * INTO e FROM hooklane.endpoints WHERE num = endpoint_num;
    IF e.version IS DISTINCT FROM read_at_version THEN
        RETURN false;
    END IF;
    IF routines.audited(entry -> 'changes' <> '[]', entry) THEN
        INSERT INTO hooklane.past_settings (endpoint, replaced_by, key_id, id, settings, sealed)
        VALUES (e.num, now_seq, e.key_id, e.id, e.settings, e.sealed);
    END IF;
    UPDATE hooklane.endpoints
    SET updated_at = CASE WHEN entry -> 'changes' <> '[]' THEN now() ELSE updated_at END,
        settings = new_settings, key_id = new_key_id, sealed = new_sealed, version = now_seq,
        round = round + may_mend::integer, probe_at = CASE WHEN NOT may_mend THEN probe_at END
    WHERE num = endpoint_num;
    PERFORM routines.note_text(endpoint_num);
    UPDATE hooklane.owners SET version = now_seq
    WHERE owner = e.owner AND e.settings -> 'event_types' IS DISTINCT FROM new_settings -> 'event_types';
    PERFORM routines.set_health(endpoint_num, '{"consecutive_failures": 0, "stalled": false}', '', '{}')
    WHERE new_settings ? 'pull' AND NOT e.pull;
    PERFORM routines.set_enabled(endpoint_num, enable, entry) WHERE enable IS NOT NULL;
    RETURN true;
END $$;

-- Removes endpoints of one owner, and leaves their rows to the purge. Unless forced, it spares those
-- with a waiting delivery. Returns how many went.
CREATE FUNCTION routines.delete_endpoints(of_owner text, nums bigint[], force boolean) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    deleted bigint;
    now_seq bigint;
BEGIN
    PERFORM routines.lock_queue();
    now_seq := routines.next_log_seq();
    WITH gone AS (
        DELETE FROM hooklane.endpoints e
        WHERE num = ANY (nums) AND (force OR (SELECT true FROM routines.pending_to(e.num) LIMIT 1) IS NULL)
        RETURNING num, id, owner
    ), revoked AS (
        DELETE FROM hooklane.tokens WHERE owner = of_owner AND endpoint_id = ANY (ARRAY(SELECT id FROM gone))
    )
    INSERT INTO hooklane.purges (endpoint, owner) SELECT num, owner FROM gone;
    GET DIAGNOSTICS deleted = ROW_COUNT;
    IF deleted > 0 THEN
        PERFORM routines.note_text(num) FROM unnest(nums) num;
        UPDATE hooklane.owners SET version = now_seq, removal_version = now_seq, endpoint_count = endpoint_count - deleted
        WHERE owner = of_owner;
        DELETE FROM hooklane.owners WHERE owner = of_owner AND endpoint_count = 0;
    END IF;
    RETURN deleted;
END $$;

-- The lock makes each of several resets at once see the token of the one before.
CREATE FUNCTION routines.revoke_pull_tokens(of_owner text, of_endpoint text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM hooklane.endpoints WHERE id = of_endpoint FOR NO KEY UPDATE;
    DELETE FROM hooklane.tokens WHERE owner = of_owner AND endpoint_id = of_endpoint;
    RETURN true;
END $$;
