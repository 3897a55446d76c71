DO $$ BEGIN RAISE NOTICE 'migrating to format 2, step 4 of 5: indexes'; END $$;

INSERT INTO hooklane.endpoint_texts (first_num, haystacks)
SELECT num & ~15, string_agg(haystack, E'\n') FROM hooklane.endpoints GROUP BY 1;

-- An index with `+ 0` or `|| ''` in it serves only the accessor in routines/access.sql that spells
-- it the same way.
ALTER TABLE hooklane.endpoints ADD PRIMARY KEY (num), ADD UNIQUE (id);
CREATE INDEX ON hooklane.endpoints (owner);
CREATE INDEX ON hooklane.endpoints (version);
CREATE INDEX ON hooklane.endpoints (trouble, num);
CREATE INDEX ON hooklane.endpoints (held_by) WHERE held_by IS NOT NULL;
CREATE INDEX ON hooklane.endpoints (behind) WHERE behind;

CREATE INDEX ON hooklane.tallies (endpoint) WHERE backlogged;
CREATE INDEX ON hooklane.tally_changes (endpoint, log_seq);
ALTER TABLE hooklane.ledger ADD PRIMARY KEY (first_seq);

ALTER TABLE hooklane.pending ADD PRIMARY KEY (endpoint, seq);
CREATE INDEX pending_by_key ON hooklane.pending (ordering_key, endpoint, seq) WHERE ordering_key <> '';
CREATE INDEX pending_by_retry ON hooklane.pending ((endpoint + 0), round, next_attempt_at) WHERE next_attempt_at IS NOT NULL;

ALTER TABLE hooklane.delivered ADD PRIMARY KEY (log_seq);
CREATE INDEX delivered_in_queue_order ON hooklane.delivered (endpoint, seq);
CREATE INDEX delivered_in_log_order ON hooklane.delivered ((endpoint + 0), log_seq);

CREATE INDEX batches_by_endpoint ON hooklane.batches ((endpoint + 0));

ALTER TABLE hooklane.abandoned ADD PRIMARY KEY (state, endpoint, seq);
CREATE INDEX abandoned_in_queue_order ON hooklane.abandoned ((state || ''), (seq + 0));

CREATE INDEX tokens_by_end ON hooklane.tokens (expires_at);
CREATE INDEX ON hooklane.audit (owner, seq);
CREATE INDEX ON hooklane.audit (endpoint_id, seq);
CREATE INDEX audit_by_time ON hooklane.audit (at);
CREATE INDEX hours_by_age ON hooklane.hours ((hour + 0));
CREATE INDEX past_settings_by_age ON hooklane.past_settings ((replaced_by + 0));

ALTER TABLE hooklane.replays ADD PRIMARY KEY (event_seq, endpoint, seq);
ALTER TABLE hooklane.event_terms ADD PRIMARY KEY (term, stretch);
CREATE INDEX event_terms_by_stretch ON hooklane.event_terms ((stretch + 0));

CREATE VIEW hooklane.deliveries AS
SELECT endpoint, seq, event_seq, queued_at, 'pending'::text COLLATE "C" AS state, attempt_count FROM hooklane.pending
UNION ALL
SELECT endpoint, seq, event_seq, queued_at, 'delivered'::text COLLATE "C", number FROM hooklane.delivered
UNION ALL
SELECT endpoint, seq, event_seq, queued_at, state, attempt_count FROM hooklane.abandoned;

CREATE VIEW hooklane.attempts AS
SELECT seq, endpoint, delivery, started_at, duration_us, next_attempt_at, number, status, success,
       event_id, event_type, url, error, response
FROM hooklane.other_attempts
UNION ALL
SELECT log_seq, endpoint + 0, seq, started_at, duration_us, NULL::timestamptz, number, status, true,
       event_id, event_type, url, ''::text, ''::bytea
FROM hooklane.delivered;

ANALYZE hooklane.endpoints, hooklane.ledger, hooklane.pending, hooklane.delivered, hooklane.abandoned;

-- Last, since `hooklane.emit` waits from here to the commit if it is given an id.
DO $$ BEGIN RAISE NOTICE 'migrating to format 2, step 5 of 5: events'; END $$;
CALL hooklane.lock_briefly('hooklane.events');
DROP INDEX hooklane.events_owner_seq_idx, hooklane.events_type_seq_idx, hooklane.events_subject_seq_idx,
           hooklane.events_words_idx;
DROP FUNCTION hooklane.words;
