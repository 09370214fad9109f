-- name: is_set_up
SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'weir_meta';

-- name: get_version
SELECT version FROM weir_meta;

-- name: put_version
UPDATE weir_meta SET version = :version;
