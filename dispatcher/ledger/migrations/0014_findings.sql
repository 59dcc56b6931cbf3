-- A run's warnings and notes were sentences. Each becomes a finding, whose kind is told from its first words.
-- The trigger would refuse that for a run that has ended. It is put back as 0001 has it.
DROP TRIGGER a_run_moves_by_the_rules;

UPDATE runs SET tally = json_replace(
    tally,
    '$.warnings', json((
        SELECT json_group_array(json_object('sentence', value, 'kind', CASE
            WHEN value GLOB 'Deleted tests: *' THEN 'deleted_tests'
            WHEN value GLOB 'Skipped tests in *' THEN 'skipped_tests'
            WHEN value GLOB '[0-9]* assertion* removed or changed in *' THEN 'changed_assertions'
            WHEN value GLOB 'Edited or moved test data: *' THEN 'edited_test_data'
            WHEN value GLOB 'Edited gate or CI files: *' THEN 'edited_gate_files'
            WHEN value GLOB 'Changed what the item puts out of scope: *' THEN 'out_of_scope'
            WHEN value GLOB 'Outside the item''s files to modify: *' THEN 'out_of_scope'
            WHEN value GLOB 'Mass deletion: *' OR value GLOB 'Bulk addition: *' THEN 'bulk_change'
            WHEN value GLOB 'It undoes a change of *' OR value GLOB 'It also undoes *' THEN 'undone_change'
            WHEN value GLOB 'The diff could not be examined: *' THEN 'diff_not_examined'
            WHEN value GLOB 'The gate is flaky: *' THEN 'flaky_gate'
            ELSE 'run' END))
        FROM json_each(tally, '$.warnings'))),
    '$.notes', json((
        SELECT json_group_array(json_object('sentence', value, 'kind', 'settings'))
        FROM json_each(tally, '$.notes'))))
WHERE json_valid(tally);  -- a damaged row is left for `doctor` to name, and must not keep the others shut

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

-- A worker of an earlier release may still have the file open. What it wrote could never be read or put right.
CREATE TRIGGER a_run_starts_with_findings BEFORE INSERT ON runs WHEN json_valid(NEW.tally)
BEGIN
    SELECT raise(ABORT, 'the ledger has been upgraded. Restart this worker')
    WHERE 'text' IN (json_type(NEW.tally, '$.warnings[0]'), json_type(NEW.tally, '$.notes[0]'));
END;
CREATE TRIGGER a_run_keeps_findings BEFORE UPDATE OF tally ON runs WHEN json_valid(NEW.tally)
BEGIN
    SELECT raise(ABORT, 'the ledger has been upgraded. Restart this worker')
    WHERE 'text' IN (json_type(NEW.tally, '$.warnings[0]'), json_type(NEW.tally, '$.notes[0]'));
END;
