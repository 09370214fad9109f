-- The statements that answer a want's Peek.

-- name: runnable_lanes
-- A queue's runnable lanes in the order in which they would be served, each with the weight of its band.
-- The indexes give that order, so only the rows that the caller asks for are read.
SELECT l.key, t.priority, l.weight, l.ready, t.weight
FROM weir_tier AS t
CROSS JOIN weir_lane AS l INDEXED BY weir_lane_turn
    ON l.queue = t.queue AND l.priority = t.priority AND l.phase = 'runnable'
WHERE t.queue = :queue AND t.ready > 0
ORDER BY t.priority, l.pass, l.ticket;
