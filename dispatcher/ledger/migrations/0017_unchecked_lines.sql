CREATE TABLE unchecked_lines (
    commit_id TEXT PRIMARY KEY,
    spans     TEXT, -- JSON. NULL if they could not be worked out
    total     INTEGER,
    at        REAL NOT NULL
) WITHOUT ROWID;
