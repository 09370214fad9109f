-- The statements about the database's files.

-- name: open_wal
-- The -wal and -shm files of a new database are created by its first read.
SELECT count(*) FROM sqlite_master;

-- name: empty_wal
-- Its first column says whether another connection kept it from finishing.
PRAGMA wal_checkpoint(TRUNCATE);

-- name: sync_level
PRAGMA synchronous;

-- name: file_path
SELECT file FROM pragma_database_list WHERE name = 'main';

-- name: get_secure_delete
PRAGMA main.secure_delete;

-- name: secure_delete_on
PRAGMA main.secure_delete = ON;

-- name: secure_delete_fast
PRAGMA main.secure_delete = FAST;
