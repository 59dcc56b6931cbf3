-- `proven` now rests on a cross-check in which the base failed again. A result that was proven stays so.
UPDATE cross_checks SET results = json_set(results, '$.base_fails_again', json('true'))
WHERE json_valid(results) AND run_id IN (
    SELECT id FROM runs
    WHERE json_valid(tally) AND json_type(tally, '$.base_green') = 'false'
      AND json_extract(tally, '$.check_changes') IS NOT 'supplied');

INSERT OR IGNORE INTO cross_checks
SELECT id, '{"changes_checks": false, "base_fails_again": true}' FROM runs
WHERE json_valid(tally) AND json_type(tally, '$.base_green') = 'false'
  AND json_extract(tally, '$.check_changes') = 'none';
