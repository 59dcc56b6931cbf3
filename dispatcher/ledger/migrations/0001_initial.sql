-- Times are seconds since the epoch. The rules of domain/run.py are repeated here as checks and
-- triggers, so that they also hold against a bug, another version or a hand at the sqlite3 prompt.

CREATE TABLE worker (name TEXT NOT NULL);
INSERT INTO worker VALUES ('dispatcher-' || lower(hex(randomblob(4))));

CREATE TABLE runs (
    id           TEXT PRIMARY KEY,
    item_id      TEXT NOT NULL,
    number       INTEGER NOT NULL, -- 1 for the item's first run, whatever its attempt
    base         TEXT NOT NULL,
    criterion    TEXT NOT NULL,    -- the digest; the plan holds the rest
    plan         TEXT NOT NULL,    -- JSON
    started_at   REAL NOT NULL,

    state        TEXT NOT NULL DEFAULT 'RUNNING',
    revision     INTEGER NOT NULL DEFAULT 0,
    tally        TEXT NOT NULL,    -- JSON
    claim_id     INTEGER REFERENCES claims,
    commit_id    TEXT,             -- the candidate while VERIFYING, then what was delivered

    disposition  TEXT,
    failure_mode TEXT,
    cause        TEXT,
    summary      TEXT,
    diffstat     TEXT,
    receipt_id   INTEGER REFERENCES receipts, -- the verifier on the final tree
    next_lane    TEXT,             -- set when the item has climbed to another lane
    ended_at     REAL,

    CHECK (state || '/' || coalesce(disposition, '') IN (
        'RUNNING/', 'VERIFYING/',
        'SUCCEEDED/done', 'BLOCKED/blocked', 'FAILED/failed', 'FAILED/infra', 'CANCELED/canceled')),
    CHECK ((disposition IS NULL) = (ended_at IS NULL)),
    CHECK ((disposition IS 'failed') = (failure_mode IS NOT NULL)),
    CHECK ((disposition IS 'infra') = (cause IS NOT NULL))
) WITHOUT ROWID;
-- Neither index is UNIQUE: a REPLACE that met one would delete a row and fire no trigger.
CREATE INDEX runs_of_item ON runs (item_id, number);
CREATE INDEX live_runs ON runs (item_id) WHERE ended_at IS NULL;

CREATE TABLE claims (
    id        INTEGER PRIMARY KEY,
    run_id    TEXT NOT NULL REFERENCES runs,
    commit_id TEXT NOT NULL,
    summary   TEXT NOT NULL,
    made_at   REAL NOT NULL
);

CREATE TABLE receipts (
    id               INTEGER PRIMARY KEY,
    criterion        TEXT NOT NULL,
    base             TEXT NOT NULL,
    commit_id        TEXT NOT NULL,
    tree             TEXT NOT NULL,
    verdict          TEXT NOT NULL CHECK (verdict IN ('passed', 'check_failed', 'check_error')),
    reason           TEXT NOT NULL,
    exit_code        INTEGER,
    duration_seconds REAL NOT NULL,
    output           TEXT NOT NULL,
    output_digest    TEXT NOT NULL,
    issued_at        REAL NOT NULL,
    by_products      TEXT NOT NULL, -- JSON
    CHECK (verdict <> 'passed' OR exit_code IS 0)
);
CREATE INDEX receipts_of_commit ON receipts (commit_id, criterion);

CREATE TABLE effects (
    id     INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL REFERENCES runs,
    intent TEXT NOT NULL, -- JSON
    stage  TEXT NOT NULL DEFAULT 'intended' CHECK (stage IN ('intended', 'unknown', 'settled')),
    result TEXT,
    error  TEXT
);
CREATE INDEX effects_of_run ON effects (run_id);
CREATE INDEX unsettled_effects ON effects (run_id) WHERE stage <> 'settled';

CREATE TABLE holds (
    subject  TEXT PRIMARY KEY, -- an account, or such as 'lane local', 'project widgets' or 'item 7'
    settings TEXT NOT NULL,    -- a digest; the hold lapses when the settings are edited
    reason   TEXT NOT NULL,
    strikes  INTEGER NOT NULL,
    since    REAL NOT NULL,
    until    REAL NOT NULL
);

CREATE TRIGGER a_run_starts_running_and_alone BEFORE INSERT ON runs
BEGIN
    SELECT raise(ABORT, 'a run starts as RUNNING') WHERE NEW.state <> 'RUNNING';
    SELECT raise(ABORT, 'a run is never replaced') FROM runs WHERE id = NEW.id;
    SELECT raise(ABORT, 'the item has a live run') FROM runs WHERE item_id = NEW.item_id AND ended_at IS NULL;
END;

CREATE TRIGGER a_run_moves_by_the_rules BEFORE UPDATE ON runs
BEGIN
    SELECT raise(ABORT, 'a run that has ended is never rewritten') WHERE OLD.ended_at IS NOT NULL;

    SELECT raise(ABORT, 'the plan of a run is fixed')
    WHERE (NEW.id, NEW.item_id, NEW.number, NEW.base, NEW.criterion, NEW.plan, NEW.started_at)
       <> (OLD.id, OLD.item_id, OLD.number, OLD.base, OLD.criterion, OLD.plan, OLD.started_at);

    SELECT raise(ABORT, 'each write raises the revision by one') WHERE NEW.revision <> OLD.revision + 1;

    SELECT raise(ABORT, 'no such transition')
    WHERE OLD.state || '>' || NEW.state NOT IN (
        'RUNNING>RUNNING', 'RUNNING>VERIFYING', 'RUNNING>BLOCKED', 'RUNNING>FAILED', 'RUNNING>CANCELED',
        'VERIFYING>RUNNING', 'VERIFYING>SUCCEEDED', 'VERIFYING>FAILED', 'VERIFYING>CANCELED');

    SELECT raise(ABORT, 'VERIFYING needs a claim of this run for the candidate commit')
    WHERE NEW.state = 'VERIFYING' AND NOT EXISTS (
        SELECT 1 FROM claims WHERE id = NEW.claim_id AND run_id = OLD.id AND commit_id = NEW.commit_id);

    SELECT raise(ABORT, 'SUCCEEDED needs the claim, and a fresh passing receipt for its commit and criterion')
    WHERE NEW.state = 'SUCCEEDED' AND NOT EXISTS (
        SELECT 1 FROM receipts
        WHERE id = NEW.receipt_id
          AND NEW.claim_id = OLD.claim_id AND NEW.commit_id = OLD.commit_id
          AND commit_id = OLD.commit_id AND commit_id <> OLD.base
          AND base = OLD.base AND criterion = OLD.criterion
          AND verdict = 'passed' AND exit_code = 0
          AND (julianday('now') - 2440587.5) * 86400 - issued_at BETWEEN -5 * 60 AND 24 * 60 * 60);
END;

CREATE TRIGGER runs_are_kept BEFORE DELETE ON runs
BEGIN SELECT raise(ABORT, 'a run is never deleted'); END;

CREATE TRIGGER claims_are_not_replaced BEFORE INSERT ON claims
BEGIN SELECT raise(ABORT, 'evidence is never rewritten') FROM claims WHERE id = NEW.id; END;
CREATE TRIGGER claims_are_not_edited BEFORE UPDATE ON claims
BEGIN SELECT raise(ABORT, 'evidence is never rewritten'); END;
CREATE TRIGGER claims_are_kept BEFORE DELETE ON claims
BEGIN SELECT raise(ABORT, 'evidence is never deleted'); END;

CREATE TRIGGER receipts_are_not_replaced BEFORE INSERT ON receipts
BEGIN SELECT raise(ABORT, 'evidence is never rewritten') FROM receipts WHERE id = NEW.id; END;
CREATE TRIGGER receipts_are_not_edited BEFORE UPDATE ON receipts
BEGIN SELECT raise(ABORT, 'evidence is never rewritten'); END;
CREATE TRIGGER receipts_are_kept BEFORE DELETE ON receipts
BEGIN SELECT raise(ABORT, 'evidence is never deleted'); END;
