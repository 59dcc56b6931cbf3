-- The run that placed a hold.
ALTER TABLE holds ADD COLUMN run_id TEXT;

-- Adds the verb 'answer_accepted'. SQLite cannot alter a CHECK, so the table is made again.
CREATE TEMP TABLE old_decisions AS SELECT * FROM decisions;
DROP TABLE decisions;

CREATE TABLE decisions (
    id         INTEGER PRIMARY KEY,
    item_id    TEXT NOT NULL,
    run_id     TEXT REFERENCES runs,
    verb       TEXT NOT NULL CHECK (
        verb IN ('accepted', 'answer_accepted', 'merged_by_hand', 'retried', 'discarded', 'restored')),
    receipt_id INTEGER REFERENCES receipts,
    details    TEXT NOT NULL, -- JSON
    -- It is stored before it is acted on. 'void' is an acceptance that did not move the base after all.
    stage      TEXT NOT NULL DEFAULT 'intended' CHECK (stage IN ('intended', 'settled', 'void'))
);
INSERT INTO decisions SELECT * FROM old_decisions;
DROP TABLE old_decisions;

CREATE INDEX decisions_of_item ON decisions (item_id);
CREATE INDEX decisions_of_run ON decisions (run_id);
CREATE INDEX unsettled_decisions ON decisions (id) WHERE stage = 'intended';

CREATE TRIGGER a_decision_needs_its_evidence BEFORE INSERT ON decisions
BEGIN
    SELECT raise(ABORT, 'a decision is never rewritten') FROM decisions WHERE id = NEW.id;
    SELECT raise(ABORT, 'accepting needs a fresh passing receipt')
    WHERE NEW.verb = 'accepted' AND NOT EXISTS (
        SELECT 1 FROM receipts
        WHERE id = NEW.receipt_id AND verdict = 'passed'
          AND (julianday('now') - 2440587.5) * 86400 - issued_at BETWEEN -5 * 60 AND 24 * 60 * 60);
END;

CREATE TRIGGER a_decision_only_settles BEFORE UPDATE ON decisions
BEGIN
    SELECT raise(ABORT, 'a decision is never rewritten')
    WHERE OLD.stage <> 'intended'
       OR (NEW.id, NEW.item_id, NEW.run_id, NEW.verb, NEW.receipt_id, NEW.details)
          IS NOT (OLD.id, OLD.item_id, OLD.run_id, OLD.verb, OLD.receipt_id, OLD.details);
END;

CREATE TRIGGER decisions_are_kept BEFORE DELETE ON decisions
BEGIN SELECT raise(ABORT, 'a decision is never deleted'); END;

CREATE TRIGGER only_an_answer_is_accepted_without_a_receipt BEFORE INSERT ON decisions
WHEN NEW.verb = 'answer_accepted'
BEGIN
    SELECT raise(ABORT, 'that run gave no answer')
    WHERE NOT EXISTS (SELECT 1 FROM runs WHERE id = NEW.run_id AND json_extract(tally, '$.is_answer'));
END;
