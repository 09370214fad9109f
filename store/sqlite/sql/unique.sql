-- name: reserve_names
-- :paths has one for each job in turn, or '' if the job has no name.
INSERT OR IGNORE INTO weir_name SELECT value, :first_id + key, 0, :now, 0 FROM json_each(:paths) WHERE value != '';

-- name: unreserve_names
DELETE FROM weir_name WHERE path IN (SELECT value FROM json_each(:paths)) AND latest >= :first_id;

-- name: earlier_names
SELECT given.key, latest, leader, since, kept_until
FROM json_each(:paths) AS given
CROSS JOIN weir_name ON weir_name.path = given.value
WHERE latest < :first_id;

-- name: get_name
SELECT latest, leader, since, kept_until FROM weir_name WHERE path = :path;

-- name: put_name
INSERT OR REPLACE INTO weir_name VALUES (:path, :latest, :leader, :since, :kept_until);

-- name: keep_name
UPDATE weir_name SET kept_until = :until WHERE path = :path AND latest = :id;

-- name: forget_names
DELETE FROM weir_name
WHERE path IN (SELECT value FROM json_each(:paths)) AND kept_until <= :now
  AND NOT EXISTS (SELECT 1 FROM weir_job WHERE id IN (latest, leader));

-- name: free_names
UPDATE weir_name SET kept_until = 0
WHERE path IN (SELECT path FROM weir_name INDEXED BY weir_name_kept WHERE kept_until > 0 AND kept_until <= :now LIMIT +:limit)
RETURNING path;

-- name: freed_followers
SELECT id FROM weir_status AS s INDEXED BY weir_status_behind
WHERE behind > 0 AND behind {ids} AND NOT EXISTS (SELECT 1 FROM weir_held WHERE id = s.behind);

-- name: any_follower
SELECT 1 FROM weir_status INDEXED BY weir_status_behind WHERE behind > 0 LIMIT 1;

-- name: trade_ready
UPDATE weir_ready SET id = :id WHERE lane = :lane AND seq = :seq;
