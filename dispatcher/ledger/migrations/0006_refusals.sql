-- The latest time that `accept` refused each commit, for a conflict or for a failing gate on the merge.
CREATE TABLE refusals (
    run_id    TEXT NOT NULL REFERENCES runs,
    commit_id TEXT NOT NULL,
    reason    TEXT NOT NULL,
    at        REAL NOT NULL,
    PRIMARY KEY (run_id, commit_id)
);
