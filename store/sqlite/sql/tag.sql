-- The statements about tags. A run need not end at any of the ids that are looked for, so the statements
-- that find runs are written out for a range of ids and for a list: see forIDs.

-- name: insert_tag_runs
INSERT OR FAIL INTO weir_tag (last_id, first_id, flags, tags) VALUES {rows};

-- name: insert_subscriptions
INSERT OR IGNORE INTO weir_subscription (id, flags, tags) VALUES {rows};

-- name: find_tags in a range
-- The runs and the subscriptions of the jobs that have a tag with :flag. A subscription has 0 as its first id.
SELECT first_id, last_id, tags FROM weir_tag
WHERE last_id BETWEEN :low AND coalesce((SELECT min(last_id) FROM weir_tag WHERE last_id >= :high), :high)
  AND first_id <= :high AND flags & :flag
UNION ALL
SELECT 0, id, tags FROM weir_subscription WHERE id BETWEEN :low AND :high AND flags & :flag;

-- name: find_tags in a list
SELECT first_id, last_id, tags FROM weir_tag
WHERE last_id IN (
    SELECT (
        SELECT iif(first_id <= value AND flags & :flag, last_id, NULL) FROM weir_tag
        WHERE last_id >= value ORDER BY last_id LIMIT 1
    )
    FROM json_each(:ids)
)
UNION ALL
SELECT 0, s.id, s.tags FROM json_each(:ids) AS given CROSS JOIN weir_subscription AS s ON s.id = given.value
WHERE EXISTS (SELECT 1 FROM weir_subscription) AND s.flags & :flag;

-- name: delete_tag_runs in a range
-- Deletes the runs of jobs that have been deleted, unless they have other jobs left.
DELETE FROM weir_tag
WHERE last_id BETWEEN :low AND coalesce((SELECT min(last_id) FROM weir_tag WHERE last_id >= :high), :high)
  AND NOT EXISTS (SELECT 1 FROM weir_job WHERE id BETWEEN first_id AND last_id);

-- name: delete_tag_runs in a list
DELETE FROM weir_tag
WHERE last_id IN (SELECT (SELECT min(last_id) FROM weir_tag WHERE last_id >= value) FROM json_each(:ids))
  AND NOT EXISTS (SELECT 1 FROM weir_job WHERE id BETWEEN first_id AND last_id);

-- name: delete_subscriptions
DELETE FROM weir_subscription WHERE id {ids};
