-- Table and column names are part of the storage format. sqlite_schema.py splits this file at the semicolons.

CREATE TABLE IF NOT EXISTS state (
    only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
    -- The experiment record, and its version.
    version INTEGER NOT NULL DEFAULT 0,
    control TEXT,
    searching INTEGER NOT NULL DEFAULT 0,
    -- The wall time when the clocks were last advanced, and the wall time when they stop without a heartbeat.
    ticked REAL NOT NULL DEFAULT 0,
    reach REAL NOT NULL DEFAULT 0,
    -- The lease clock and the search time.
    clock REAL NOT NULL DEFAULT 0,
    seconds REAL NOT NULL DEFAULT 0,
    trials INTEGER NOT NULL DEFAULT 0
);

-- Evaluations. `ranking` is the rung key, and `tier` the fidelity index.
CREATE TABLE IF NOT EXISTS log (id INTEGER PRIMARY KEY, ranking TEXT NOT NULL, loss REAL NOT NULL, body BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS by_rank ON log (ranking, loss);
-- The number of losses in a rung that begin with the same bits. See rank_tree.py.
CREATE TABLE IF NOT EXISTS rank_tree (
    ranking TEXT, shift INTEGER, prefix INTEGER, count INTEGER NOT NULL, PRIMARY KEY (ranking, shift, prefix)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS incumbents (id INTEGER PRIMARY KEY, tier INTEGER NOT NULL, loss REAL NOT NULL);
CREATE TABLE IF NOT EXISTS stages (
    stage INTEGER PRIMARY KEY, evaluations INTEGER NOT NULL, failures INTEGER NOT NULL, seconds REAL NOT NULL
);

-- Unfinished trials with their leases. One without a worker is queued.
CREATE TABLE IF NOT EXISTS jobs (
    id INTEGER PRIMARY KEY, worker TEXT, token TEXT, job TEXT NOT NULL, UNIQUE (worker, token)
);
-- The log index of each trial's last evaluation, and the record that was saved when it finished, if any.
CREATE TABLE IF NOT EXISTS trials (number INTEGER PRIMARY KEY, log_index INTEGER, record TEXT);
-- SQLite stores NaN as NULL.
CREATE TABLE IF NOT EXISTS intermediate_values (
    trial INTEGER, step INTEGER, value REAL, PRIMARY KEY (trial, step)
) WITHOUT ROWID;
-- Hashes of parameters, and 'NUMBER@STAGE' of enqueued trials.
CREATE TABLE IF NOT EXISTS seen (digest BLOB PRIMARY KEY) WITHOUT ROWID;

-- A worker without a deadline is deregistered.
CREATE TABLE IF NOT EXISTS workers (name TEXT PRIMARY KEY, report TEXT NOT NULL, deadline REAL);
-- Locks, with their crash counts.
CREATE TABLE IF NOT EXISTS tasks (name TEXT PRIMARY KEY, holder TEXT NOT NULL, deaths INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS blobs (name TEXT PRIMARY KEY, content BLOB NOT NULL);
