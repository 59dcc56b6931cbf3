CREATE TABLE captures (
    tracker TEXT NOT NULL, -- its kind, since ids mean nothing in another
    item_id TEXT NOT NULL,
    key     TEXT NOT NULL, -- a digest of the line's title, and of what it was beneath
    project TEXT,
    PRIMARY KEY (tracker, item_id)
);

CREATE INDEX captures_by_key ON captures (key);
