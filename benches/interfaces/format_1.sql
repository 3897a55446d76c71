-- Adds delivered events to the dump of release 0.1.0, for its endpoint `healthy`. In format 1 a number
-- is a time in microseconds. These events lie 10 ms apart, so each has a commit of its own.
CREATE TEMPORARY TABLE copies AS
SELECT seq, to_timestamp(seq / 1e6) AS at, md5(n::text) AS id, 'orders/' || n / 4 AS key
FROM generate_series(%(events)s, 1, -1) n,
     LATERAL (SELECT (SELECT min(seq) FROM hooklane.events) - n * 10000::bigint AS seq) numbered;

INSERT INTO hooklane.events (seq, time, fanout, owner, id, type, subject, source, ordering_key, traceparent, data)
SELECT seq, at, 1, 'acme', id, 'order.paid', key, 'urn:hooklane', key, '', %(data)s FROM copies;

INSERT INTO hooklane.delivered (log_seq, endpoint, seq, event_seq, started_at, duration_us, number, status,
                                replay, finishes, owner, event_id, event_type, url)
SELECT seq + 5000, num, seq + 1, seq, at, 4000, 1, 200, false, true, owner, copies.id, 'order.paid', url
FROM copies, hooklane.endpoints e WHERE e.id = 'healthy';

UPDATE hooklane.lanes SET delivered = delivered + %(events)s
WHERE endpoint = (SELECT num FROM hooklane.endpoints WHERE id = 'healthy');

DROP TABLE copies;
