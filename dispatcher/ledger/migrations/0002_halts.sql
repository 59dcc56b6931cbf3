CREATE TABLE halts (
    item_id TEXT PRIMARY KEY, -- '' for the pause, which is of every item
    reason  TEXT NOT NULL,
    since   REAL NOT NULL
);

CREATE INDEX runs_by_end ON runs (ended_at);
