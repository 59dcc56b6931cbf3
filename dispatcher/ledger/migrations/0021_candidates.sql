-- The attempts of a run on a lane with `candidates`. The columns mean what those of `runs` do.
-- The run itself ends with the claim and the receipt of the one that is chosen.
CREATE TABLE candidates (
    id           TEXT PRIMARY KEY,
    part_of      TEXT NOT NULL REFERENCES runs,
    number       INTEGER NOT NULL,
    plan         TEXT NOT NULL, -- JSON
    started_at   REAL NOT NULL,
    state        TEXT NOT NULL DEFAULT 'RUNNING',
    tally        TEXT NOT NULL, -- JSON
    commit_id    TEXT,
    disposition  TEXT,
    failure_mode TEXT,
    cause        TEXT,
    summary      TEXT,
    diffstat     TEXT,
    receipt_id   INTEGER REFERENCES receipts,
    next_lane    TEXT CHECK (next_lane IS NULL), -- only a whole run is escalated
    ended_at     REAL,
    results      TEXT,          -- JSON: its cross-check
    CHECK ((disposition IS NULL) = (ended_at IS NULL))
) WITHOUT ROWID;
CREATE INDEX candidates_of_run ON candidates (part_of, number);

CREATE TRIGGER a_candidate_moves_by_the_rules BEFORE UPDATE OF state, tally, commit_id, disposition ON candidates
BEGIN
    SELECT raise(ABORT, 'a candidate that has ended is never rewritten') WHERE OLD.ended_at IS NOT NULL;
    SELECT raise(ABORT, 'done needs a claim, and a passing receipt for its commit')
    WHERE NEW.disposition = 'done' AND NOT EXISTS (
        SELECT 1 FROM receipts
        WHERE id = NEW.receipt_id AND verdict = 'passed'
          AND OLD.state = 'VERIFYING' AND commit_id = OLD.commit_id AND commit_id = NEW.commit_id);
END;

CREATE TRIGGER a_run_outlasts_its_candidates BEFORE UPDATE OF ended_at ON runs
BEGIN
    SELECT raise(ABORT, 'a run ends after its candidates')
    FROM candidates WHERE part_of = OLD.id AND ended_at IS NULL;
END;

ALTER TABLE queued_decisions ADD COLUMN candidate TEXT;
