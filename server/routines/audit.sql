-- The audit log. An entry is written in the commit of its change; model/audit.rs has its fields.

-- Passes on whether something has happened, and writes the entry if so.
CREATE FUNCTION routines.audited(happened boolean, entry jsonb, how_many bigint DEFAULT 0) RETURNS boolean
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    INSERT INTO hooklane.audit AS a (count, bytes, call, token_id, actor, action, owner, endpoint_id, target, changes)
    SELECT how_many, octet_length(entry::text), call, coalesce(token_id, ''), coalesce(actor, ''), action, owner, endpoint_id, coalesce(target, ''),
           coalesce(changes, '[]')
    FROM jsonb_populate_record(NULL::hooklane.audit, entry) WHERE happened AND entry IS NOT NULL
    ON CONFLICT (call) DO UPDATE SET count = a.count + excluded.count;
    RETURN happened IS true;
END $$;

CREATE FUNCTION routines.audited_count(how_many bigint, entry jsonb) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM routines.audited(how_many > 0, entry, how_many);
    RETURN how_many;
END $$;

-- An endpoint has been enabled or disabled, by the token of `who`. With '{}', Hooklane has done it.
CREATE FUNCTION routines.audit_state(e hooklane.endpoints, old_reason text, who jsonb) RETURNS void LANGUAGE sql AS $$
    SELECT routines.audited(true, who || jsonb_build_object(
        'call', NULL, 'owner', e.owner, 'endpoint_id', e.id,
        'action', CASE WHEN e.disabled_reason IS NULL THEN 'endpoint.enabled' ELSE 'endpoint.disabled' END,
        'changes', jsonb_build_array(jsonb_build_object('field', 'disabled_reason', 'before', old_reason, 'after', e.disabled_reason))))
$$;
