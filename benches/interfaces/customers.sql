-- Copies the only endpoint for more owners, with the rows that `routines.create_endpoint` adds beside
-- it. The copies are disabled like the original, so nothing is sent to them.
INSERT INTO hooklane.endpoints (id, owner, settings, key_id, sealed, disabled_reason, version)
SELECT 'ep_' || md5(n::text), 'customer-' || n,
       settings || jsonb_build_object(
           'url', (settings ->> 'url') || '/shop-' || n || '/orders',
           'description', (ARRAY['Bestellungen für das Lager', 'Facturation, équipe Paris', '東京の倉庫'])[1 + mod(n, 3)]),
       key_id, sealed, disabled_reason, version
FROM hooklane.endpoints, generate_series(1, %(copies)s) n;

INSERT INTO hooklane.owners (owner, version, removal_version, endpoint_count)
SELECT owner, version, version, 1 FROM hooklane.endpoints WHERE id <> 'original';

INSERT INTO hooklane.tallies (endpoint) SELECT num FROM hooklane.endpoints WHERE id <> 'original';

INSERT INTO hooklane.endpoint_texts (first_num, haystacks)
SELECT num & ~15, string_agg(haystack, E'\n') FROM hooklane.endpoints GROUP BY 1 ORDER BY 1
ON CONFLICT (first_num) DO UPDATE SET haystacks = excluded.haystacks;
