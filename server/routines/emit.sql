-- Emitting from SQL. Applications call `hooklane.emit` by name, so all versions of the server share the
-- routines of this file, and the newest installs them. The checks are those of model/event.rs, and one
-- test holds both to them. Arguments come with the caller's collation, so comparisons name their own.

CREATE OR REPLACE FUNCTION hooklane.check_text(field text, value text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF octet_length(value) > 255 THEN
        RAISE '%: is % bytes long; at most 255 are allowed', field, octet_length(value)
            USING ERRCODE = 'invalid_parameter_value';
    ELSIF value COLLATE "C" ~ '[\u0001-\u001f\u007f-\u009f]' THEN
        RAISE '%: holds a control character; none is allowed', field
            USING ERRCODE = 'invalid_parameter_value';
    END IF;
END $$;

CREATE OR REPLACE FUNCTION hooklane.clock_micros() RETURNS bigint
LANGUAGE sql RETURN (date_part('epoch', clock_timestamp()) * 1e6)::bigint;

-- An id of the same shape as the server's: the time in milliseconds, then 80 random bits.
CREATE OR REPLACE FUNCTION hooklane.new_event_id() RETURNS text LANGUAGE sql
RETURN 'msg_' || lpad(to_hex(hooklane.clock_micros() / 1000), 12, '0')
       || left(encode(sha256(uuid_send(gen_random_uuid())), 'hex'), 20);

-- The inbox's numbers lie above 2^40. A lower one shows a sequence that is at its start, as after a move
-- by logical replication, which copies rows and no sequence. It is then set above the rows.
CREATE OR REPLACE FUNCTION hooklane.next_inbox_num() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    lowest CONSTANT bigint := 1::bigint << 40;
    -- The inbox's floor counts on a writer to have its id before it draws; see inbox.sql.
    writer xid8 := pg_current_xact_id();
    drawn bigint := nextval('hooklane.inbox_num_seq');
BEGIN
    IF drawn > lowest THEN
        RETURN drawn;
    END IF;
    BEGIN
        PERFORM pg_advisory_xact_lock(1752132715, 4);
        IF nextval('hooklane.inbox_num_seq') <= lowest THEN
            PERFORM setval('hooklane.inbox_num_seq', greatest(lowest, (SELECT max(num) FROM hooklane.inbox)) + 1);
        END IF;
        -- Rolling this block back lets go of the lock, and does not undo `setval`.
        RAISE USING ERRCODE = 'HL000';
    EXCEPTION WHEN SQLSTATE 'HL000' THEN
        RETURN nextval('hooklane.inbox_num_seq');
    END;
END $$;

CREATE OR REPLACE FUNCTION hooklane.emit(
    owner text, type text, data anycompatible,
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
    -- `coalesce` takes a domain for its base type.
    kind regtype := pg_typeof(coalesce(data, NULL));
    bytes bytea;
    texts text;
    problem text;
    same boolean;
BEGIN
    -- A cast of any other type could run its owner's code with this function's rights.
    IF kind IN ('json'::regtype, 'jsonb'::regtype) THEN
        bytes := convert_to(coalesce(data::text, 'null'), 'UTF8');
    ELSIF kind IN ('text'::regtype, 'varchar'::regtype) THEN
        bytes := convert_to(coalesce(data::text::json::text, 'null'), 'UTF8');
    ELSE
        RAISE 'data: is of type %; give json, jsonb or JSON as text, such as to_json(…)', kind
            USING ERRCODE = 'invalid_parameter_value';
    END IF;
    subject := coalesce(subject, '');
    source := coalesce(source, '');
    ordering_key := coalesce(ordering_key, '');
    -- Texts that pass together pass one by one, which saves five calls.
    texts := concat(owner, type, subject, source, ordering_key);
    IF octet_length(texts) > 255 OR texts COLLATE "C" ~ '[\u0001-\u001f\u007f-\u009f]' THEN
        PERFORM hooklane.check_text('owner', owner), hooklane.check_text('type', type),
                hooklane.check_text('subject', subject), hooklane.check_text('source', source),
                hooklane.check_text('ordering_key', ordering_key);
    END IF;
    problem := CASE
        WHEN coalesce(octet_length(owner), 0) = 0 THEN 'owner: is required'
        WHEN owner COLLATE "C" = '_system' THEN 'owner: `_system` is reserved for Hooklane''s own alerts'
        WHEN coalesce(octet_length(type), 0) = 0 THEN 'type: is required'
        WHEN type COLLATE "C" !~ '^[!-)+-~]+$' THEN 'type: must be printable ASCII without spaces or `*`'
        WHEN id COLLATE "C" !~ '^[A-Za-z0-9_:-]*$' OR length(id) > 128 THEN 'id: must be up to 128 of A-Z a-z 0-9 _ - :'
        WHEN octet_length(bytes) > 1048576
            THEN format('data: is %s bytes long; at most 1048576 (1 MiB) are allowed', octet_length(bytes))
        WHEN "time" NOT BETWEEN '0001-01-01Z' AND '9999-12-31 23:59:59.999999Z'
            THEN 'time: must lie in the years 1 to 9999'
    END;
    IF problem IS NOT NULL THEN
        RAISE '%', problem USING ERRCODE = 'invalid_parameter_value';
    END IF;

    IF coalesce(octet_length(id), 0) = 0 THEN
        id := hooklane.new_event_id();
    -- Nearly every id is new, which this finds out more cheaply than the query below. Under SERIALIZABLE,
    -- a read of the inbox would conflict with unrelated emits, so that is left to the server.
    ELSIF EXISTS (SELECT FROM hooklane.events s WHERE s.id = id COLLATE "C") OR (
        current_setting('transaction_isolation') <> 'serializable' AND EXISTS (SELECT FROM hooklane.inbox b WHERE b.id = id COLLATE "C")
    ) THEN
        -- `|| ''` keeps the planner off the inbox's index by owner.
        SELECT (e.type, e.subject, e.ordering_key, e.data) = (type COLLATE "C", subject COLLATE "C", ordering_key COLLATE "C", bytes)
               OR e.data = ''
        INTO same FROM (
            SELECT s.type, s.subject, s.ordering_key, s.data FROM hooklane.events s
            WHERE s.id = id COLLATE "C" AND s.owner = owner COLLATE "C"
            UNION ALL
            SELECT b.type, b.subject, b.ordering_key, b.data FROM hooklane.inbox b
            WHERE current_setting('transaction_isolation') <> 'serializable'
              AND b.id = id COLLATE "C" AND b.owner || '' = owner COLLATE "C"
        ) e LIMIT 1;
        IF same THEN
            RETURN id;
        ELSIF NOT same THEN
            RAISE 'id: % is taken by an event with other content', id USING ERRCODE = 'unique_violation';
        END IF;
    END IF;

    INSERT INTO hooklane.inbox (num, time, owner, id, type, subject, source, ordering_key, traceparent, data)
    OVERRIDING SYSTEM VALUE
    VALUES (hooklane.next_inbox_num(), coalesce("time", clock_timestamp()), owner, id, type, subject, source,
            ordering_key, left(coalesce(traceparent, ''), 56), bytes);
    RETURN id;
END $$;

-- When its arguments change, Postgres makes a second function. That takes over the grants of the first.
DO $$
DECLARE
    current regprocedure := 'hooklane.emit(text, text, anycompatible, text, text, text, text, timestamptz, text)';
    old record;
    given record;
BEGIN
    FOR old IN SELECT oid::regprocedure AS name, proacl, proowner FROM pg_proc
               WHERE pronamespace = 'hooklane'::regnamespace AND proname = 'emit' AND oid <> current LOOP
        FOR given IN SELECT * FROM aclexplode(old.proacl) WHERE grantee NOT IN (0, old.proowner) LOOP
            EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s %s', current, given.grantee::regrole,
                           CASE WHEN given.is_grantable THEN 'WITH GRANT OPTION' END);
        END LOOP;
        EXECUTE format('DROP FUNCTION %s', old.name);
    END LOOP;
END $$;
