-- The statements about attachments.

-- name: insert_attachments
-- {rows} has a job's id, a name and a value for each attachment. One whose name is taken is left out.
INSERT OR IGNORE INTO weir_attachment (at, id, name, value)
SELECT :at, column1, column2, column3 FROM (VALUES {rows});

-- name: get_attachment
SELECT value FROM weir_attachment WHERE id = :id AND name = :name;

-- name: attachments_after
SELECT name, at, value FROM weir_attachment WHERE id = :id AND name > :after ORDER BY name;

-- name: count_attachments
SELECT id, count(*) FROM weir_attachment WHERE id {ids} GROUP BY id;

-- name: delete_attachments
DELETE FROM weir_attachment WHERE id {ids};

-- name: delete_passing_attachments
-- Deletes the attachments that do not last when their job starts afresh.
DELETE FROM weir_attachment WHERE id = :id AND instr(name, :lasting) <> 1;
