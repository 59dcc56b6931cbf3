ALTER TABLE refusals ADD COLUMN output TEXT NOT NULL DEFAULT '';

-- The acceptances and approvals that were made on the page, until their gate has run.
CREATE TABLE queued_decisions (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    item_id     TEXT NOT NULL UNIQUE,
    action      TEXT NOT NULL CHECK (action IN ('accept', 'accept-last-green', 'approve')),
    commit_id   TEXT,  -- this and the next two are what the page showed
    run_id      TEXT,
    fingerprint TEXT,
    at          REAL NOT NULL,
    is_final    INTEGER NOT NULL DEFAULT 0  -- it is being carried out, and can no longer be withdrawn
);
