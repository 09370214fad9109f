-- name: file_path
SELECT file FROM pragma_database_list WHERE name = 'main';

-- name: data_version
PRAGMA data_version;

-- name: signals_since
SELECT name, work_signal, ended_signal
FROM weir_queue
WHERE work_signal > :seen OR ended_signal > :seen;
