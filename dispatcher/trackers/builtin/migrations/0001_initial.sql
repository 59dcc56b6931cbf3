CREATE TABLE items (
    id         INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused: runs and branches carry it
    task       TEXT NOT NULL,                     -- JSON
    status     TEXT NOT NULL
               CHECK (status IN ('inbox', 'ready', 'active', 'review', 'waiting', 'done', 'cancelled')),
    assignee   TEXT,
    created_at REAL NOT NULL
);
CREATE INDEX items_by_status ON items (status);

CREATE TABLE blockers (
    item_id    INTEGER NOT NULL REFERENCES items,
    blocker_id INTEGER NOT NULL REFERENCES items,
    PRIMARY KEY (item_id, blocker_id)
);

CREATE TABLE comments (
    id      INTEGER PRIMARY KEY,
    item_id INTEGER NOT NULL REFERENCES items,
    key     TEXT, -- NULL for a person's
    text    TEXT NOT NULL,
    UNIQUE (item_id, key)
);
