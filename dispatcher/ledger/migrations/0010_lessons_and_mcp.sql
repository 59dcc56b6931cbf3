CREATE TABLE lessons (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    project     TEXT NOT NULL,
    text        TEXT NOT NULL,
    anchors     TEXT NOT NULL,  -- JSON
    at          REAL NOT NULL,
    item_id     TEXT,
    is_approved INTEGER NOT NULL,
    UNIQUE (project, text)
);

-- A gate that came over MCP. It reaches its item only when a person approves it.
CREATE TABLE unapproved_gates (
    item_id TEXT PRIMARY KEY,
    gate    TEXT NOT NULL
);

-- Inbox items that `work` is to clarify, whatever the config says, until they have had a run.
CREATE TABLE clarify_requests (item_id TEXT PRIMARY KEY);

ALTER TABLE queued_decisions ADD COLUMN via TEXT;
