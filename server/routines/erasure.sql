-- Erasing one event. Its row stays, with no data, so that its id counts as used.

CREATE FUNCTION routines.is_erased(event bigint) RETURNS boolean
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN EXISTS (SELECT FROM hooklane.events WHERE seq = event AND octet_length(data) = 0);
END $$;

-- Why a filter or a template has failed may quote the event.
CREATE FUNCTION routines.without_quotes(cause text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN regexp_replace(cause, '(the (filter|template) has failed): .*', '\1');

-- A batch's response goes for all of its members.
CREATE FUNCTION routines.forget_responses(endpoint_num bigint, delivery_seq bigint) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM routines.lock_log();
    UPDATE hooklane.endpoints SET last_error = routines.without_quotes(last_error)
    WHERE num = endpoint_num AND last_error <> routines.without_quotes(last_error);
    UPDATE hooklane.batches SET response = '', response_headers = '' WHERE first_seq = ANY (ARRAY(
        SELECT b.first_seq FROM routines.attempts_of(endpoint_num, delivery_seq, 9e18::bigint, NULL) a, routines.batch_of(a.seq) b));
    UPDATE hooklane.other_attempts SET response = '', response_headers = '', error = routines.without_quotes(error)
    WHERE delivery = delivery_seq AND (response || response_headers <> '' OR error <> routines.without_quotes(error));
    UPDATE hooklane.delivered SET response = '', response_headers = ''
    WHERE endpoint = endpoint_num AND seq = delivery_seq AND response || response_headers <> '';
END $$;

-- For requests that were under way while their events were erased.
CREATE FUNCTION routines.forget_if_erased(endpoint_num bigint, delivery_seq bigint) RETURNS void LANGUAGE sql AS $$
    SELECT routines.forget_responses(endpoint, seq) FROM routines.delivery(endpoint_num, delivery_seq)
    WHERE routines.is_erased(event_seq)
$$;

-- Takes the data away, unless a replay has queued the event since the caller skipped its deliveries.
CREATE FUNCTION routines.blank_event(event bigint, entry jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM routines.lock_queue(), routines.lock_log();
    IF EXISTS (SELECT FROM hooklane.replays r, routines.delivery(r.endpoint, r.seq) d
               WHERE r.event_seq = event AND d.state = 'pending') THEN
        RETURN false;
    END IF;
    UPDATE hooklane.events SET data = '', subject = '', ordering_key = '' WHERE seq = event AND octet_length(data) > 0;
    PERFORM routines.audited(FOUND, entry);
    RETURN true;
END $$;

-- What is left of an owner once its endpoints and events are gone. False if there is more.
CREATE FUNCTION routines.forget_owner(name text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    most CONSTANT integer := 5000;
    entries bigint;
    sums bigint;
BEGIN
    PERFORM routines.lock_fold();
    DELETE FROM hooklane.hours WHERE ctid = ANY (ARRAY(SELECT ctid FROM hooklane.hours WHERE owner = name LIMIT most));
    GET DIAGNOSTICS sums = ROW_COUNT;
    DELETE FROM hooklane.audit WHERE ctid = ANY (ARRAY(SELECT ctid FROM hooklane.audit WHERE owner = name LIMIT most));
    GET DIAGNOSTICS entries = ROW_COUNT;
    RETURN sums < most AND entries < most;
END $$;
