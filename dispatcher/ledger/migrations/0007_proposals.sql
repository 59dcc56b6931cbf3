ALTER TABLE runs ADD COLUMN kind TEXT NOT NULL DEFAULT 'work';
CREATE INDEX clarify_runs ON runs (item_id, number) WHERE kind = 'clarify';

CREATE TRIGGER a_run_keeps_its_kind BEFORE UPDATE OF kind ON runs
BEGIN SELECT raise(ABORT, 'the plan of a run is fixed'); END;

-- A proposal as a person has edited it: a commit like the clarify run's own.
CREATE TABLE proposal_edits (
    run_id    TEXT PRIMARY KEY REFERENCES runs,
    commit_id TEXT NOT NULL
) WITHOUT ROWID;

-- An amendment is a new row, and an item's last one counts.
CREATE TABLE proposal_approvals (
    id      INTEGER PRIMARY KEY,
    item_id TEXT NOT NULL,
    run_id  TEXT NOT NULL REFERENCES runs,
    at      REAL NOT NULL,
    is_held INTEGER NOT NULL, -- the tracker lacks a part of it
    details TEXT NOT NULL  -- JSON
);
CREATE INDEX proposal_approvals_of_item ON proposal_approvals (item_id);

-- Adds the verb 'approved'. SQLite cannot alter a CHECK, so the table is made again.
CREATE TEMP TABLE old_decisions AS SELECT * FROM decisions;
DROP TABLE decisions;

CREATE TABLE decisions (
    id         INTEGER PRIMARY KEY,
    item_id    TEXT NOT NULL,
    run_id     TEXT REFERENCES runs,
    verb       TEXT NOT NULL CHECK (
        verb IN ('accepted', 'answer_accepted', 'approved', 'merged_by_hand', 'retried', 'discarded', 'restored')),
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

-- As before, except that a proposal is no success of its item.
DROP VIEW successes;
CREATE VIEW successes AS
SELECT item_id, id AS run_id FROM runs
WHERE number = (SELECT max(number) FROM runs AS others WHERE others.item_id = runs.item_id)
  AND kind = 'work'
  AND CASE (SELECT verb FROM decisions
            WHERE run_id = runs.id AND (stage = 'settled' OR (stage = 'intended' AND verb <> 'accepted'))
            ORDER BY id DESC LIMIT 1)
      WHEN 'accepted' THEN 1 WHEN 'merged_by_hand' THEN 1 WHEN 'retried' THEN 0 WHEN 'discarded' THEN 0
      ELSE state = 'SUCCEEDED' END;
