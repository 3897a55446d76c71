-- Emitting from SQL. The checks are those of `model/event.rs`, and one test holds both to them.

CREATE FUNCTION hooklane.check_text(field text, value text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF octet_length(value) > 255 THEN
        RAISE '%: is % bytes long; at most 255 are allowed', field, octet_length(value)
            USING ERRCODE = 'invalid_parameter_value';
    ELSIF value ~ '[\u0001-\u001f\u007f-\u009f]' THEN
        RAISE '%: holds a control character; none is allowed', field
            USING ERRCODE = 'invalid_parameter_value';
    END IF;
END $$;

-- An id of the same shape as the server's: the time in milliseconds, then 80 random bits.
CREATE FUNCTION hooklane.new_event_id() RETURNS text LANGUAGE sql
RETURN 'msg_' || lpad(to_hex(hooklane.now_seq() / 1000), 12, '0')
       || left(encode(sha256(uuid_send(gen_random_uuid())), 'hex'), 20);

CREATE FUNCTION hooklane.emit(
    owner text, type text, data json,
    id text DEFAULT NULL, subject text DEFAULT NULL, source text DEFAULT NULL,
    ordering_key text DEFAULT NULL, "time" timestamptz DEFAULT NULL, traceparent text DEFAULT NULL
) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    bytes bytea := convert_to(coalesce(data::text, 'null'), 'UTF8');
    problem text;
    same boolean;
BEGIN
    subject := coalesce(subject, '');
    source := coalesce(source, '');
    ordering_key := coalesce(ordering_key, '');
    PERFORM hooklane.check_text('owner', owner), hooklane.check_text('type', type),
            hooklane.check_text('subject', subject), hooklane.check_text('source', source),
            hooklane.check_text('ordering_key', ordering_key);
    problem := CASE
        WHEN coalesce(owner, '') = '' THEN 'owner: is required'
        WHEN owner = '_system' THEN 'owner: `_system` is reserved for Hooklane''s own alerts'
        WHEN coalesce(type, '') = '' THEN 'type: is required'
        WHEN type COLLATE "C" !~ '^[!-)+-~]+$' THEN 'type: must be printable ASCII without spaces or `*`'
        WHEN id COLLATE "C" !~ '^[A-Za-z0-9_:-]{0,128}$' THEN 'id: must be up to 128 of A-Z a-z 0-9 _ - :'
        WHEN octet_length(bytes) > 1048576
            THEN format('data: is %s bytes long; at most 1048576 (1 MiB) are allowed', octet_length(bytes))
        WHEN "time" NOT BETWEEN '0001-01-01Z' AND '9999-12-31 23:59:59.999999Z'
            THEN 'time: must lie in the years 1 to 9999'
    END;
    IF problem IS NOT NULL THEN
        RAISE '%', problem USING ERRCODE = 'invalid_parameter_value';
    END IF;

    IF id <> '' THEN
        SELECT (e.type, e.subject, e.ordering_key, e.data) = (type, subject, ordering_key, bytes) INTO same
        FROM (
            SELECT s.type, s.subject, s.ordering_key, s.data FROM hooklane.events s
            WHERE s.id = id COLLATE "C" AND s.owner || '' = owner COLLATE "C"
            UNION ALL
            SELECT b.type, b.subject, b.ordering_key, b.data FROM hooklane.inbox b
            WHERE b.id = id COLLATE "C" AND b.owner || '' = owner COLLATE "C"
        ) e LIMIT 1;
        IF same THEN
            RETURN id;
        ELSIF NOT same THEN
            RAISE 'id: % is taken by an event with other content', id USING ERRCODE = 'unique_violation';
        END IF;
    ELSE
        id := hooklane.new_event_id();
    END IF;

    INSERT INTO hooklane.inbox (time, owner, id, type, subject, source, ordering_key, traceparent, data)
    VALUES (coalesce("time", clock_timestamp()), owner, id, type, subject, source, ordering_key,
            left(coalesce(traceparent, ''), 56), bytes);
    RETURN id;
END $$;

-- Raises an alert in the caller's commit. Its subject is the owner, so that erasure finds it.
CREATE FUNCTION hooklane.alert(e hooklane.endpoints, type text, cause text, more jsonb DEFAULT '{}')
RETURNS void LANGUAGE sql AS $$
    INSERT INTO hooklane.inbox (time, owner, id, type, subject, source, ordering_key, traceparent, data)
    SELECT clock_timestamp(), '_system', hooklane.new_event_id(), type, e.owner, '', e.id, '',
           convert_to((jsonb_build_object('endpoint_id', e.id, 'owner', e.owner, 'cause', cause) || more)::text, 'UTF8')
    WHERE e.owner <> '_system'
$$;
