-- The statements about priority bands, which are rows of weir_tier, and about their lanes.
-- migrations/001_initial.sql says what the columns hold. The columns used, lent and charged are for the
-- deposits that programs of format 1 make, and are always written as 0.

-- name: get_band
SELECT level, top, weight, ready FROM weir_tier WHERE queue = :queue AND priority = :priority;

-- name: put_band
INSERT OR REPLACE INTO weir_tier VALUES (:queue, :priority, :level, :top, :weight, :ready, 0);

-- name: next_band
-- The best band from :priority on that has a runnable lane.
SELECT priority, level, top, weight, ready
FROM weir_tier
WHERE queue = :queue AND priority >= :priority AND ready > 0
ORDER BY priority
LIMIT 1;

-- name: get_lane
SELECT id, key, priority, weight, until, ready, pass, ticket, lent <> 0
FROM weir_lane INDEXED BY weir_lane_name
WHERE queue = :queue AND key = :key AND priority = :priority;

-- name: lanes_of_key
SELECT id, key, priority, weight, until, ready, pass, ticket, lent <> 0
FROM weir_lane INDEXED BY weir_lane_name
WHERE queue = :queue AND key = :key;

-- name: next_lanes
SELECT id, key, priority, weight, until, ready, pass, ticket, lent <> 0
FROM weir_lane INDEXED BY weir_lane_turn
WHERE queue = :queue AND priority = :priority AND phase = 'runnable'
ORDER BY pass, ticket
LIMIT +:limit;

-- name: put_lane
-- The subquery gives head_at: when the lane's first job fell due.
INSERT INTO weir_lane
VALUES (:id, :queue, :key, :priority, :weight, :until, :ready, :pass, :ticket, 0, 0, :phase, (
    SELECT coalesce(s.run_at, j.created_at)
    FROM weir_ready AS r
    CROSS JOIN weir_job AS j ON j.id = r.id
    LEFT JOIN weir_status AS s ON s.id = r.id
    WHERE r.lane = :id
    ORDER BY r.seq
    LIMIT 1
))
ON CONFLICT (id) DO UPDATE
SET weight = excluded.weight, until = excluded.until, ready = excluded.ready, pass = excluded.pass,
    ticket = excluded.ticket, lent = 0, charged = 0, phase = excluded.phase, head_at = excluded.head_at;

-- name: serve_lane
-- Writes only the columns that a claim changes.
UPDATE weir_lane
SET ready = :ready, pass = :pass, phase = :phase, head_at = (
    SELECT coalesce(s.run_at, j.created_at)
    FROM weir_ready AS r
    CROSS JOIN weir_job AS j ON j.id = r.id
    LEFT JOIN weir_status AS s ON s.id = r.id
    WHERE r.lane = :id
    ORDER BY r.seq
    LIMIT 1
)
WHERE id = :id;

-- name: grow_lane
-- Jobs that join the back of a lane change none of its indexes.
UPDATE weir_lane SET ready = :ready WHERE id = :id;

-- name: delete_lane
DELETE FROM weir_lane WHERE id = :id;
