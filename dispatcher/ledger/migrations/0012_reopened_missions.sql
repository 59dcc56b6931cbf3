-- A completed mission can be reopened. The trigger's other rules are those of 0004.
DROP TRIGGER a_mission_moves_by_the_rules;

CREATE TRIGGER a_mission_moves_by_the_rules BEFORE UPDATE ON missions
BEGIN
    SELECT raise(ABORT, 'a mission that has ended is never rewritten')
    WHERE OLD.ended_at IS NOT NULL AND OLD.state || '>' || NEW.state <> 'COMPLETED>CONTRACTING';

    SELECT raise(ABORT, 'each write raises the revision by one')
    WHERE (NEW.id, NEW.revision) <> (OLD.id, OLD.revision + 1);

    SELECT raise(ABORT, 'no such transition')
    WHERE NEW.state <> OLD.state
      AND NOT (OLD.state <> 'CANCELING'
               AND NEW.state IN ('AWAITING_APPROVAL', 'BLOCKED', 'PAUSED', 'CANCELING', 'FAILED'))
      AND OLD.state || '>' || NEW.state NOT IN (
        'CREATED>CONTRACTING', 'CONTRACTING>PLANNING', 'PLANNING>READY', 'READY>RUNNING',
        'RUNNING>WAITING', 'WAITING>RUNNING', 'RUNNING>VERIFYING', 'WAITING>VERIFYING',
        'VERIFYING>COMPLETED', 'VERIFYING>RECOVERING', 'RECOVERING>VERIFYING', 'COMPLETED>CONTRACTING',
        'AWAITING_APPROVAL>CONTRACTING', 'BLOCKED>CONTRACTING', 'PAUSED>CONTRACTING',
        'CANCELING>RECONCILING', 'CANCELING>ABORTED', 'CANCELING>BLOCKED', 'RECONCILING>ABORTED');

    SELECT raise(ABORT, 'COMPLETED is for the commit that was verified')
    WHERE NEW.state = 'COMPLETED' AND NEW.commit_id IS NOT OLD.commit_id;

    SELECT CASE condition
        WHEN 'receipt' THEN raise(ABORT, 'COMPLETED needs a passing receipt for its commit and contract')
        WHEN 'hash' THEN raise(ABORT, 'COMPLETED needs evidence that matches its hash')
        WHEN 'fresh' THEN raise(ABORT, 'COMPLETED needs fresh evidence')
        WHEN 'item' THEN raise(ABORT, 'COMPLETED needs every mandatory item to have succeeded')
        WHEN 'effect' THEN raise(ABORT, 'COMPLETED needs every effect to be known')
        WHEN 'kill_switch' THEN raise(ABORT, 'COMPLETED needs the kill switch to be off')
        ELSE raise(ABORT, 'COMPLETED needs the state VERIFYING') END
    FROM shortfalls WHERE NEW.state = 'COMPLETED' AND mission_id = OLD.id;
END;

-- SQLite cannot change a CHECK, so the table is made again for the action 'accept-verified'.
CREATE TABLE new_queued_decisions (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    item_id     TEXT NOT NULL UNIQUE,
    action      TEXT NOT NULL CHECK (action IN ('accept', 'accept-verified', 'accept-last-green', 'approve')),
    commit_id   TEXT,  -- this and the next two are what the page showed
    run_id      TEXT,
    fingerprint TEXT,
    at          REAL NOT NULL,
    is_final    INTEGER NOT NULL DEFAULT 0,  -- it is being carried out, and can no longer be withdrawn
    via         TEXT
);
INSERT INTO new_queued_decisions SELECT * FROM queued_decisions;
DROP TABLE queued_decisions;
ALTER TABLE new_queued_decisions RENAME TO queued_decisions;
