-- The rules of domain/mission.py are repeated here. Those for completing a mission are only here.
-- sha3() is the function of that name in the sqlite3 shell; the worker supplies the same.

CREATE TABLE missions (
    id           TEXT PRIMARY KEY,
    title        TEXT NOT NULL,
    created_at   REAL NOT NULL,
    state        TEXT NOT NULL DEFAULT 'CREATED',
    revision     INTEGER NOT NULL DEFAULT 0,
    reason       TEXT NOT NULL DEFAULT '',
    is_cancelled INTEGER NOT NULL DEFAULT 0,
    repair       TEXT, -- JSON
    commit_id    TEXT, -- the members, merged
    ended_at     REAL,
    CHECK ((state IN ('COMPLETED', 'FAILED', 'ABORTED')) = (ended_at IS NOT NULL))
) WITHOUT ROWID;

CREATE TABLE mission_history (
    id         INTEGER PRIMARY KEY,
    mission_id TEXT NOT NULL REFERENCES missions,
    state      TEXT NOT NULL,
    reason     TEXT NOT NULL,
    at         REAL NOT NULL DEFAULT ((julianday('now') - 2440587.5) * 86400)
);

-- An amendment is a new row. Approvals and evidence name the row, so going back to an old text revives none.
CREATE TABLE contracts (
    id         INTEGER PRIMARY KEY,
    mission_id TEXT NOT NULL REFERENCES missions,
    body       TEXT NOT NULL, -- JSON
    widens     INTEGER NOT NULL
);
CREATE INDEX contracts_of_mission ON contracts (mission_id);

CREATE TABLE approvals (
    contract_id INTEGER PRIMARY KEY REFERENCES contracts,
    by          TEXT NOT NULL,
    at          REAL NOT NULL
);

CREATE TABLE mission_evidence (
    id          INTEGER PRIMARY KEY,
    contract_id INTEGER NOT NULL REFERENCES contracts,
    receipt_id  INTEGER NOT NULL REFERENCES receipts,
    parts       TEXT NOT NULL, -- JSON: the runs that were merged
    criterion   TEXT NOT NULL, -- JSON
    seal        BLOB NOT NULL,
    branch      TEXT,
    stage       TEXT NOT NULL DEFAULT 'intended' CHECK (stage IN ('intended', 'unknown', 'settled'))
);

CREATE VIEW terms AS
SELECT mission_id, max(id) AS latest,
       max(id) FILTER (WHERE NOT widens OR id IN (SELECT contract_id FROM approvals)) AS in_force
FROM contracts GROUP BY mission_id;

CREATE VIEW members AS
SELECT terms.mission_id, member.key AS item_id, max(member.value) AS mandatory
FROM terms JOIN contracts ON contracts.id IN (latest, in_force), json_each(body, '$.members') AS member
GROUP BY 1, 2;

-- The time is in whole seconds, since versions of SQLite print a float differently.
CREATE VIEW receipt_texts AS
SELECT id, json_array(criterion, base, commit_id, tree, verdict, reason, exit_code, output, output_digest,
                      CAST(issued_at AS INTEGER)) AS text
FROM receipts;

-- The newest passing receipt for the mission's commit, under its present contract.
CREATE VIEW proofs AS
SELECT missions.id AS mission_id, max(e.id) AS id, e.parts, e.stage, receipts.issued_at,
       e.seal IS sha3(e.contract_id || e.parts || receipt_texts.text) AS is_intact
FROM missions
JOIN terms ON mission_id = missions.id AND latest = in_force
JOIN mission_evidence AS e ON contract_id = latest
JOIN receipts ON receipts.id = receipt_id AND receipts.commit_id = missions.commit_id
             AND verdict = 'passed' AND exit_code = 0
JOIN receipt_texts ON receipt_texts.id = receipt_id
GROUP BY missions.id;

-- An item's latest run, if it is verified and has not been set aside, or if a maintainer has accepted it.
CREATE VIEW successes AS
SELECT item_id, id AS run_id FROM runs
WHERE number = (SELECT max(number) FROM runs AS others WHERE others.item_id = runs.item_id)
  AND CASE (SELECT verb FROM decisions
            WHERE run_id = runs.id AND (stage = 'settled' OR (stage = 'intended' AND verb <> 'accepted'))
            ORDER BY id DESC LIMIT 1)
      WHEN 'accepted' THEN 1 WHEN 'merged_by_hand' THEN 1 WHEN 'retried' THEN 0 WHEN 'discarded' THEN 0
      ELSE state = 'SUCCEEDED' END;

-- Runs of a mission's members, and its repairs, which go by the mission's own id.
CREATE VIEW mission_items AS
SELECT mission_id, item_id FROM members UNION SELECT id, id FROM missions;

-- All that keeps a mission from being COMPLETED. `mission show` reads what the trigger reads.
CREATE VIEW shortfalls (mission_id, condition, item_id) AS
SELECT id, 'state', NULL FROM missions WHERE state <> 'VERIFYING'
UNION ALL
SELECT id, 'receipt', NULL FROM missions WHERE id NOT IN (SELECT mission_id FROM proofs)
UNION ALL
SELECT mission_id, 'hash', NULL FROM proofs WHERE NOT is_intact
UNION ALL
SELECT mission_id, 'fresh', NULL FROM proofs
WHERE (julianday('now') - 2440587.5) * 86400 - issued_at NOT BETWEEN -5 * 60 AND 24 * 60 * 60
UNION ALL
SELECT members.mission_id, 'item', item_id FROM members LEFT JOIN proofs USING (mission_id)
WHERE mandatory AND NOT EXISTS (
    SELECT 1 FROM successes
    WHERE successes.item_id = members.item_id
      AND (proofs.id IS NULL OR run_id IN (SELECT json_extract(value, '$.run_id') FROM json_each(proofs.parts))))
UNION
SELECT mission_id, 'item', json_extract(value, '$.item_id') FROM proofs, json_each(parts)
WHERE json_extract(value, '$.run_id') NOT IN (SELECT run_id FROM successes)
UNION ALL
SELECT mission_id, 'effect', NULL FROM proofs WHERE stage <> 'settled'
UNION ALL
SELECT DISTINCT mission_id, 'effect', item_id FROM mission_items JOIN runs USING (item_id)
WHERE runs.id IN (SELECT run_id FROM effects WHERE stage = 'unknown')
UNION ALL
SELECT id, 'kill_switch', NULL FROM missions WHERE is_cancelled OR '' IN (SELECT item_id FROM halts);

CREATE TRIGGER a_mission_starts_created BEFORE INSERT ON missions
BEGIN
    SELECT raise(ABORT, 'a mission starts as CREATED') WHERE NEW.state <> 'CREATED';
    SELECT raise(ABORT, 'a mission is never replaced') FROM missions WHERE id = NEW.id;
END;

CREATE TRIGGER a_mission_moves_by_the_rules BEFORE UPDATE ON missions
BEGIN
    SELECT raise(ABORT, 'a mission that has ended is never rewritten') WHERE OLD.ended_at IS NOT NULL;

    SELECT raise(ABORT, 'each write raises the revision by one')
    WHERE (NEW.id, NEW.revision) <> (OLD.id, OLD.revision + 1);

    SELECT raise(ABORT, 'no such transition')
    WHERE NEW.state <> OLD.state
      AND NOT (OLD.state <> 'CANCELING'
               AND NEW.state IN ('AWAITING_APPROVAL', 'BLOCKED', 'PAUSED', 'CANCELING', 'FAILED'))
      AND OLD.state || '>' || NEW.state NOT IN (
        'CREATED>CONTRACTING', 'CONTRACTING>PLANNING', 'PLANNING>READY', 'READY>RUNNING',
        'RUNNING>WAITING', 'WAITING>RUNNING', 'RUNNING>VERIFYING', 'WAITING>VERIFYING',
        'VERIFYING>COMPLETED', 'VERIFYING>RECOVERING', 'RECOVERING>VERIFYING',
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

CREATE TRIGGER a_mission_is_born AFTER INSERT ON missions
BEGIN INSERT INTO mission_history (mission_id, state, reason) VALUES (NEW.id, NEW.state, NEW.reason); END;
CREATE TRIGGER a_mission_has_moved AFTER UPDATE ON missions WHEN NEW.state <> OLD.state
BEGIN INSERT INTO mission_history (mission_id, state, reason) VALUES (NEW.id, NEW.state, NEW.reason); END;
CREATE TRIGGER missions_are_kept BEFORE DELETE ON missions
BEGIN SELECT raise(ABORT, 'a mission is never deleted'); END;

CREATE TRIGGER contracts_are_not_replaced BEFORE INSERT ON contracts
BEGIN
    SELECT raise(ABORT, 'a contract is never rewritten') FROM contracts WHERE id = NEW.id;
    SELECT raise(ABORT, 'a mission that has ended is never rewritten')
    FROM missions WHERE id = NEW.mission_id AND ended_at IS NOT NULL;
END;
CREATE TRIGGER contracts_are_not_edited BEFORE UPDATE ON contracts
BEGIN SELECT raise(ABORT, 'a contract is never rewritten'); END;
CREATE TRIGGER contracts_are_kept BEFORE DELETE ON contracts
BEGIN SELECT raise(ABORT, 'a contract is never deleted'); END;
