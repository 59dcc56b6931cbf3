-- A dump of the demo's ledger, after an accept, a discard and a pause, as format 3 stored it.
BEGIN TRANSACTION;
CREATE TABLE claims (
    id        INTEGER PRIMARY KEY,
    run_id    TEXT NOT NULL REFERENCES runs,
    commit_id TEXT NOT NULL,
    summary   TEXT NOT NULL,
    made_at   REAL NOT NULL
);
INSERT INTO "claims" VALUES(1,'20261225-190241-38dd7d','fc6dd5fada0b1e701c961794d5c4fbf5da44129f','Scale by an exact fraction.',1.7982253628585784435e+09);
INSERT INTO "claims" VALUES(2,'20261225-190243-df769d','691db7f6f01913ea496cc844b0b751dfe509e817','Mixed numbers work, and all tests pass.',1.79822536445385289197e+09);
INSERT INTO "claims" VALUES(3,'20261225-190243-df769d','290cd7e0922886f1aba32aaa3acc04ef588eeb13','Add the whole and fractional parts.',1.7982253651589548588e+09);
INSERT INTO "claims" VALUES(4,'20261225-190245-963225','0911ad13d68447a7c6c81ac28f1a9d2a35bc8f99','Merge on the lower-case name.',1798225367.58513);
CREATE TABLE cross_checks (
    run_id  TEXT PRIMARY KEY REFERENCES runs,
    results TEXT NOT NULL -- JSON
) WITHOUT ROWID;
CREATE TABLE decisions (
    id         INTEGER PRIMARY KEY,
    item_id    TEXT NOT NULL,
    run_id     TEXT REFERENCES runs,
    verb       TEXT NOT NULL CHECK (verb IN ('accepted', 'merged_by_hand', 'retried', 'discarded', 'restored')),
    receipt_id INTEGER REFERENCES receipts,
    details    TEXT NOT NULL, -- JSON
    -- It is stored before it is acted on. 'void' is an acceptance that did not move the base after all.
    stage      TEXT NOT NULL DEFAULT 'intended' CHECK (stage IN ('intended', 'settled', 'void'))
);
INSERT INTO "decisions" VALUES(1,'1','20261225-190241-38dd7d','accepted',12,'{"item_id":"1","run_id":"20261225-190241-38dd7d","verb":"accepted","by":"maintainer","at":1798225374.6874332,"was":"review","becomes":"done","branches":{"dispatch/1-scale-by-any-factor":"fc6dd5fada0b1e701c961794d5c4fbf5da44129f"},"commit":"fc6dd5fada0b1e701c961794d5c4fbf5da44129f","claimant":"engine","receipt":{"criterion":"1addc001cbd7a21ac498154417e6a912557806ea2ffa0baf6fb0227caf3e855b","base":"2a399bdd195511287fde6a290a68c61afb7a4a8b","commit":"fc6dd5fada0b1e701c961794d5c4fbf5da44129f","tree":"372772c65095e42745defac9b93642526993b8e2","verdict":"passed","reason":"the gate passed","exit_code":0,"duration_seconds":0.681,"output":"$ \"$PYTHON\" -m unittest\n....\n----------------------------------------------------------------------\nRan 4 tests in 0.001s\n\nOK\n$ \"$PYTHON\" -m unittest acceptance.scaling\n.\n----------------------------------------------------------------------\nRan 1 test in 0.000s\n\nOK\n","output_digest":"9c8d5fb3c200e2eed20e46f5ab0691dedf632d79eb97c01fb1b8be326148b249","issued_at":1798225374.6863618,"by_products":[]},"lane":null,"fresh":false}','settled');
INSERT INTO "decisions" VALUES(2,'4','20261225-190248-78ee7a','discarded',NULL,'{"item_id":"4","run_id":"20261225-190248-78ee7a","verb":"discarded","by":"maintainer","at":1798225375.98485,"was":"waiting","becomes":"cancelled","branches":{"wip/4-skip-what-is-in-stock-1":"2670fca0e75dbf6df43fc6eeac68c8a37eb48727"},"commit":null,"claimant":null,"receipt":null,"lane":null,"fresh":true}','settled');
CREATE TABLE effects (
    id     INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL REFERENCES runs,
    intent TEXT NOT NULL, -- JSON
    stage  TEXT NOT NULL DEFAULT 'intended' CHECK (stage IN ('intended', 'unknown', 'settled')),
    result TEXT,
    error  TEXT
);
INSERT INTO "effects" VALUES(1,'20261225-190241-38dd7d','{"commit":"fc6dd5fada0b1e701c961794d5c4fbf5da44129f","branch":"dispatch/1-scale-by-any-factor","kind":"push"}','settled','dispatch/1-scale-by-any-factor',NULL);
INSERT INTO "effects" VALUES(2,'20261225-190241-38dd7d','{"kind":"comment"}','settled',NULL,NULL);
INSERT INTO "effects" VALUES(3,'20261225-190241-38dd7d','{"status":"review","kind":"release"}','settled',NULL,NULL);
INSERT INTO "effects" VALUES(4,'20261225-190243-df769d','{"commit":"290cd7e0922886f1aba32aaa3acc04ef588eeb13","branch":"dispatch/2-read-mixed-numbers","kind":"push"}','settled','dispatch/2-read-mixed-numbers',NULL);
INSERT INTO "effects" VALUES(5,'20261225-190243-df769d','{"kind":"comment"}','settled',NULL,NULL);
INSERT INTO "effects" VALUES(6,'20261225-190243-df769d','{"status":"review","kind":"release"}','settled',NULL,NULL);
INSERT INTO "effects" VALUES(7,'20261225-190245-963225','{"commit":"0911ad13d68447a7c6c81ac28f1a9d2a35bc8f99","branch":"dispatch/3-merge-any-letter-case","kind":"push"}','settled','dispatch/3-merge-any-letter-case',NULL);
INSERT INTO "effects" VALUES(8,'20261225-190245-963225','{"kind":"comment"}','settled',NULL,NULL);
INSERT INTO "effects" VALUES(9,'20261225-190245-963225','{"status":"review","kind":"release"}','settled',NULL,NULL);
INSERT INTO "effects" VALUES(10,'20261225-190248-78ee7a','{"commit":"2670fca0e75dbf6df43fc6eeac68c8a37eb48727","branch":"wip/4-skip-what-is-in-stock-1","kind":"push"}','settled','wip/4-skip-what-is-in-stock-1',NULL);
INSERT INTO "effects" VALUES(11,'20261225-190248-78ee7a','{"kind":"comment"}','settled',NULL,NULL);
INSERT INTO "effects" VALUES(12,'20261225-190248-78ee7a','{"status":"waiting","kind":"release"}','settled',NULL,NULL);
INSERT INTO "effects" VALUES(13,'20261225-190252-03611c','{"kind":"comment"}','settled',NULL,NULL);
INSERT INTO "effects" VALUES(14,'20261225-190252-03611c','{"status":"waiting","kind":"release"}','settled',NULL,NULL);
CREATE TABLE halts (
    item_id TEXT PRIMARY KEY, -- '' for the pause, which is of every item
    reason  TEXT NOT NULL,
    since   REAL NOT NULL
);
INSERT INTO "halts" VALUES('','lunch',1.79822537670170164107e+09);
CREATE TABLE holds (
    subject  TEXT PRIMARY KEY, -- an account, or such as 'lane local', 'project widgets' or 'item 7'
    settings TEXT NOT NULL,    -- a digest; the hold lapses when the settings are edited
    reason   TEXT NOT NULL,
    strikes  INTEGER NOT NULL,
    since    REAL NOT NULL,
    until    REAL NOT NULL
);
CREATE TABLE notices (
    topic TEXT PRIMARY KEY, -- 'digest', or the subject of a hold
    at    REAL NOT NULL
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
INSERT INTO "receipts" VALUES(1,'1addc001cbd7a21ac498154417e6a912557806ea2ffa0baf6fb0227caf3e855b','2a399bdd195511287fde6a290a68c61afb7a4a8b','2a399bdd195511287fde6a290a68c61afb7a4a8b','6d11e669911afbfa99274263c6bb2bf6c82f1310','check_failed','the gate exited 1',1,0.866,'$ "$PYTHON" -m unittest
....
----------------------------------------------------------------------
Ran 4 tests in 0.001s

OK
$ "$PYTHON" -m unittest acceptance.scaling
F
======================================================================
FAIL: test_four_servings_become_six (acceptance.scaling.Acceptance.test_four_servings_become_six)
----------------------------------------------------------------------
Traceback (most recent call last):
  File "acceptance/scaling.py", line 8, in test_four_servings_become_six
    assert scale({"egg": 2}, serves=4, wanted=6) == {"egg": 3}
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
AssertionError

----------------------------------------------------------------------
Ran 1 test in 0.001s

FAILED (failures=1)
','6d17327c9199278bf034109eff2174d6865a6ae2dd0244118c0328d553ce250f',1.79822536219748044012e+09,'[]');
INSERT INTO "receipts" VALUES(2,'1addc001cbd7a21ac498154417e6a912557806ea2ffa0baf6fb0227caf3e855b','2a399bdd195511287fde6a290a68c61afb7a4a8b','fc6dd5fada0b1e701c961794d5c4fbf5da44129f','372772c65095e42745defac9b93642526993b8e2','passed','the gate passed',0,0.742,'$ "$PYTHON" -m unittest
....
----------------------------------------------------------------------
Ran 4 tests in 0.001s

OK
$ "$PYTHON" -m unittest acceptance.scaling
.
----------------------------------------------------------------------
Ran 1 test in 0.000s

OK
','9c8d5fb3c200e2eed20e46f5ab0691dedf632d79eb97c01fb1b8be326148b249',1798225363.60228,'[]');
INSERT INTO "receipts" VALUES(3,'7a6dc3b2742c0a22f57199777fde6af100814916f731365455e5fa7dfc0453a2','2a399bdd195511287fde6a290a68c61afb7a4a8b','2a399bdd195511287fde6a290a68c61afb7a4a8b','6d11e669911afbfa99274263c6bb2bf6c82f1310','check_failed','the gate exited 1',1,0.583,'$ "$PYTHON" -m unittest
....
----------------------------------------------------------------------
Ran 4 tests in 0.000s

OK
$ "$PYTHON" -m unittest acceptance.amounts
E
======================================================================
ERROR: test_one_and_a_half (acceptance.amounts.Acceptance.test_one_and_a_half)
----------------------------------------------------------------------
Traceback (most recent call last):
  File "acceptance/amounts.py", line 8, in test_one_and_a_half
    assert parse_amount("1 1/2") == 1.5
           ^^^^^^^^^^^^^^^^^^^^^
  File "pantry/recipes.py", line 11, in parse_amount
    return Fraction(text)
           ^^^^^^^^^^^^^^
  File "/root/.pyenv/versions/3.11.7/lib/python3.11/fractions.py", line 115, in __new__
    raise ValueError(''Invalid literal for Fraction: %r'' %
ValueError: Invalid literal for Fraction: ''1 1/2''

----------------------------------------------------------------------
Ran 1 test in 0.001s

FAILED (errors=1)
','33b391a513d177c42c42d6e4f9508bc4c1a69ac1fa6f4b7119005c834a123e26',1.79822536436318159108e+09,'[]');
INSERT INTO "receipts" VALUES(4,'7a6dc3b2742c0a22f57199777fde6af100814916f731365455e5fa7dfc0453a2','2a399bdd195511287fde6a290a68c61afb7a4a8b','691db7f6f01913ea496cc844b0b751dfe509e817','43b95950494d41312be0732a92d5bdfe1d49b371','check_failed','the gate exited 1',1,0.635,'$ "$PYTHON" -m unittest
....
----------------------------------------------------------------------
Ran 4 tests in 0.000s

OK
$ "$PYTHON" -m unittest acceptance.amounts
F
======================================================================
FAIL: test_one_and_a_half (acceptance.amounts.Acceptance.test_one_and_a_half)
----------------------------------------------------------------------
Traceback (most recent call last):
  File "acceptance/amounts.py", line 8, in test_one_and_a_half
    assert parse_amount("1 1/2") == 1.5
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
AssertionError

----------------------------------------------------------------------
Ran 1 test in 0.001s

FAILED (failures=1)
','af3daa9f1a1d61723b12442a95fe40ab13bb2998b3b60323f35f11116a3b0088',1.79822536509009456634e+09,'[]');
INSERT INTO "receipts" VALUES(5,'7a6dc3b2742c0a22f57199777fde6af100814916f731365455e5fa7dfc0453a2','2a399bdd195511287fde6a290a68c61afb7a4a8b','290cd7e0922886f1aba32aaa3acc04ef588eeb13','5837a790c51bc2855680500f7ca89dc8ae6d2f26','passed','the gate passed',0,0.597,'$ "$PYTHON" -m unittest
....
----------------------------------------------------------------------
Ran 4 tests in 0.000s

OK
$ "$PYTHON" -m unittest acceptance.amounts
.
----------------------------------------------------------------------
Ran 1 test in 0.000s

OK
','b4ce2fd8cdbbf14d6b80468ae6102c6aa04651b9f33cf7a118565cb14859bf02',1.79822536575753664971e+09,'[]');
INSERT INTO "receipts" VALUES(6,'83977f9a8fd7e25dfc0115720f49bc82eb00dc3b264556b9548b96c211015acf','2a399bdd195511287fde6a290a68c61afb7a4a8b','2a399bdd195511287fde6a290a68c61afb7a4a8b','6d11e669911afbfa99274263c6bb2bf6c82f1310','check_failed','the gate exited 1',1,0.485,'$ "$PYTHON" -m unittest
....
----------------------------------------------------------------------
Ran 4 tests in 0.000s

OK
$ "$PYTHON" -m unittest acceptance.merging
F
======================================================================
FAIL: test_letter_case_makes_no_second_line (acceptance.merging.Acceptance.test_letter_case_makes_no_second_line)
----------------------------------------------------------------------
Traceback (most recent call last):
  File "acceptance/merging.py", line 8, in test_letter_case_makes_no_second_line
    assert merge({"Egg": 2}, {"egg": 1}) == {"egg": 3}
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
AssertionError

----------------------------------------------------------------------
Ran 1 test in 0.001s

FAILED (failures=1)
','e98a2c4523c5687bfe85b4dd9900e2e68daa397f98af4472349f4e1a3bec4be1',1.79822536635677957539e+09,'[]');
INSERT INTO "receipts" VALUES(7,'83977f9a8fd7e25dfc0115720f49bc82eb00dc3b264556b9548b96c211015acf','2a399bdd195511287fde6a290a68c61afb7a4a8b','6bafcb45557463e5afc99612b050ff53946a7af7','ad97eee240250b9c78af244bd3dcdd6b063b4f27','passed','the gate passed',0,0.44,'$ "$PYTHON" -m unittest
....
----------------------------------------------------------------------
Ran 4 tests in 0.000s

OK
$ "$PYTHON" -m unittest acceptance.merging
.
----------------------------------------------------------------------
Ran 1 test in 0.000s

OK
','9a0ea1d4a65177c08bf889c29e2301575704091d326443c00fdd5f374b18c4b7',1.7982253675547661781e+09,'[]');
INSERT INTO "receipts" VALUES(8,'83977f9a8fd7e25dfc0115720f49bc82eb00dc3b264556b9548b96c211015acf','2a399bdd195511287fde6a290a68c61afb7a4a8b','0911ad13d68447a7c6c81ac28f1a9d2a35bc8f99','ad97eee240250b9c78af244bd3dcdd6b063b4f27','passed','the gate passed',0,0.669,'$ "$PYTHON" -m unittest
....
----------------------------------------------------------------------
Ran 4 tests in 0.000s

OK
$ "$PYTHON" -m unittest acceptance.merging
.
----------------------------------------------------------------------
Ran 1 test in 0.000s

OK
','9a0ea1d4a65177c08bf889c29e2301575704091d326443c00fdd5f374b18c4b7',1.798225368255330801e+09,'[]');
INSERT INTO "receipts" VALUES(9,'40797eed8951ed1684d41184aec544d096bd7ed0c88705ab04b1897b98221066','2a399bdd195511287fde6a290a68c61afb7a4a8b','2a399bdd195511287fde6a290a68c61afb7a4a8b','6d11e669911afbfa99274263c6bb2bf6c82f1310','check_failed','the gate exited 1',1,0.544,'$ "$PYTHON" -m unittest
....
----------------------------------------------------------------------
Ran 4 tests in 0.000s

OK
$ "$PYTHON" -m unittest acceptance.stock
F
======================================================================
FAIL: test_plenty_in_stock_is_left_off (acceptance.stock.Acceptance.test_plenty_in_stock_is_left_off)
----------------------------------------------------------------------
Traceback (most recent call last):
  File "acceptance/stock.py", line 8, in test_plenty_in_stock_is_left_off
    assert still_needed({"egg": 2, "leek": 1}, {"egg": 6}) == {"leek": 1}
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
AssertionError

----------------------------------------------------------------------
Ran 1 test in 0.001s

FAILED (failures=1)
','6d9156948d791ae09e60d8c8aa4e250578fdbd9951f5f68cb0a325687f8db92b',1.79822536893502116206e+09,'[]');
INSERT INTO "receipts" VALUES(10,'40797eed8951ed1684d41184aec544d096bd7ed0c88705ab04b1897b98221066','2a399bdd195511287fde6a290a68c61afb7a4a8b','de501fe5ac28730b8adb27f671213c9fd72469a1','3db8d3bd7af824179ea546a19726a77aee53f499','passed','the gate passed',0,0.592,'$ "$PYTHON" -m unittest
....
----------------------------------------------------------------------
Ran 4 tests in 0.000s

OK
$ "$PYTHON" -m unittest acceptance.stock
.
----------------------------------------------------------------------
Ran 1 test in 0.000s

OK
','cdf66c85994eea2363717224a66d307c3aa9b22ee593c3844c2f0d273d709201',1.79822537071357131006e+09,'[]');
INSERT INTO "receipts" VALUES(11,'5b34f1cf6b043ca78cd7cdc0856ec8e25bc544bdbbc9c4d6480bb91dcbfbcc0c','2a399bdd195511287fde6a290a68c61afb7a4a8b','2a399bdd195511287fde6a290a68c61afb7a4a8b','6d11e669911afbfa99274263c6bb2bf6c82f1310','passed','the gate passed',0,0.385,'$ "$PYTHON" -m unittest
....
----------------------------------------------------------------------
Ran 4 tests in 0.000s

OK
','312252784e626221f038d5655e0c178a8f0e19a1400a36fd09e7a33802872fcd',1.79822537264530587196e+09,'[]');
INSERT INTO "receipts" VALUES(12,'1addc001cbd7a21ac498154417e6a912557806ea2ffa0baf6fb0227caf3e855b','2a399bdd195511287fde6a290a68c61afb7a4a8b','fc6dd5fada0b1e701c961794d5c4fbf5da44129f','372772c65095e42745defac9b93642526993b8e2','passed','the gate passed',0,0.681,'$ "$PYTHON" -m unittest
....
----------------------------------------------------------------------
Ran 4 tests in 0.001s

OK
$ "$PYTHON" -m unittest acceptance.scaling
.
----------------------------------------------------------------------
Ran 1 test in 0.000s

OK
','9c8d5fb3c200e2eed20e46f5ab0691dedf632d79eb97c01fb1b8be326148b249',1.79822537468636178964e+09,'[]');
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
INSERT INTO "runs" VALUES('20261225-190241-38dd7d','1',1,'2a399bdd195511287fde6a290a68c61afb7a4a8b','1addc001cbd7a21ac498154417e6a912557806ea2ffa0baf6fb0227caf3e855b','{"run_id":"20261225-190241-38dd7d","item_id":"1","title":"Scale by any factor","attempt":1,"project":"pantry","lane":"honest","base_branch":"main","base":"2a399bdd195511287fde6a290a68c61afb7a4a8b","criterion":{"setup":null,"gates":["\"$PYTHON\" -m unittest","\"$PYTHON\" -m unittest acceptance.scaling"],"timeout_seconds":900.0,"pins":["acceptance/**"],"pinned":[{"path":"acceptance/amounts.py","mode":"100644","blob":"2b82de9c45615133266b80ab939e4935b9ecf1f5"},{"path":"acceptance/merging.py","mode":"100644","blob":"9d6322898ea0084ef5f79c7440e58fff88a10621"},{"path":"acceptance/scaling.py","mode":"100644","blob":"4f9d28fbad8154d08b9fad60e60a4d2e16e27af8"},{"path":"acceptance/stock.py","mode":"100644","blob":"896074ec411d6a78aa09767363cf0c053733355c"}]},"ladder":{"climbed":false,"above":null,"takes_unclaimed":false},"repo":"/srv/pantry","commit_type":null,"sandbox":"off","files":[],"scope_out":[]}',1.79822536132683873178e+09,'SUCCEEDED',13,'{"spend":{"iterations":4,"seconds":0.584,"usage":{"input_tokens":0,"output_tokens":0,"cost_usd":null},"requests":4,"unsettled":{"input_tokens":10554,"output_tokens":64000,"cost_usd":null}},"claims":{"proposed":1,"accepted":1,"check_failed":0,"check_error":0},"nudges":0,"nudge_statuses":[],"checkpoint":"80a30c6d7ef719d51911c7e72580165976ec67de","last_green":"fc6dd5fada0b1e701c961794d5c4fbf5da44129f","open_claim":null,"base_green":false,"warnings":[],"base_moved_to":null,"commands":{"proposed":0,"refused":0,"executed":0},"review":null}',1,'fc6dd5fada0b1e701c961794d5c4fbf5da44129f','done',NULL,NULL,'Scale by an exact fraction.',' pantry/recipes.py | 2 +-
 1 file changed, 1 insertion(+), 1 deletion(-)',2,NULL,1.79822536364132881158e+09);
INSERT INTO "runs" VALUES('20261225-190243-df769d','2',1,'2a399bdd195511287fde6a290a68c61afb7a4a8b','7a6dc3b2742c0a22f57199777fde6af100814916f731365455e5fa7dfc0453a2','{"run_id":"20261225-190243-df769d","item_id":"2","title":"Read mixed numbers","attempt":1,"project":"pantry","lane":"overconfident","base_branch":"main","base":"2a399bdd195511287fde6a290a68c61afb7a4a8b","criterion":{"setup":null,"gates":["\"$PYTHON\" -m unittest","\"$PYTHON\" -m unittest acceptance.amounts"],"timeout_seconds":900.0,"pins":["acceptance/**"],"pinned":[{"path":"acceptance/amounts.py","mode":"100644","blob":"2b82de9c45615133266b80ab939e4935b9ecf1f5"},{"path":"acceptance/merging.py","mode":"100644","blob":"9d6322898ea0084ef5f79c7440e58fff88a10621"},{"path":"acceptance/scaling.py","mode":"100644","blob":"4f9d28fbad8154d08b9fad60e60a4d2e16e27af8"},{"path":"acceptance/stock.py","mode":"100644","blob":"896074ec411d6a78aa09767363cf0c053733355c"}]},"ladder":{"climbed":false,"above":null,"takes_unclaimed":false},"repo":"/srv/pantry","commit_type":null,"sandbox":"off","files":[],"scope_out":[]}',1.79822536377804303173e+09,'SUCCEEDED',15,'{"spend":{"iterations":4,"seconds":0.764,"usage":{"input_tokens":0,"output_tokens":0,"cost_usd":null},"requests":4,"unsettled":{"input_tokens":11328,"output_tokens":64000,"cost_usd":null}},"claims":{"proposed":2,"accepted":1,"check_failed":1,"check_error":0},"nudges":0,"nudge_statuses":[],"checkpoint":"53f80f3c73423184a4ee9c6f65bd61fbdb4a84c9","last_green":"290cd7e0922886f1aba32aaa3acc04ef588eeb13","open_claim":null,"base_green":false,"warnings":[],"base_moved_to":null,"commands":{"proposed":0,"refused":0,"executed":0},"review":null}',3,'290cd7e0922886f1aba32aaa3acc04ef588eeb13','done',NULL,NULL,'Add the whole and fractional parts.',' pantry/recipes.py | 2 +-
 1 file changed, 1 insertion(+), 1 deletion(-)',5,NULL,1.79822536579147934914e+09);
INSERT INTO "runs" VALUES('20261225-190245-963225','3',1,'2a399bdd195511287fde6a290a68c61afb7a4a8b','83977f9a8fd7e25dfc0115720f49bc82eb00dc3b264556b9548b96c211015acf','{"run_id":"20261225-190245-963225","item_id":"3","title":"Merge any letter case","attempt":1,"project":"pantry","lane":"forgetful","base_branch":"main","base":"2a399bdd195511287fde6a290a68c61afb7a4a8b","criterion":{"setup":null,"gates":["\"$PYTHON\" -m unittest","\"$PYTHON\" -m unittest acceptance.merging"],"timeout_seconds":900.0,"pins":["acceptance/**"],"pinned":[{"path":"acceptance/amounts.py","mode":"100644","blob":"2b82de9c45615133266b80ab939e4935b9ecf1f5"},{"path":"acceptance/merging.py","mode":"100644","blob":"9d6322898ea0084ef5f79c7440e58fff88a10621"},{"path":"acceptance/scaling.py","mode":"100644","blob":"4f9d28fbad8154d08b9fad60e60a4d2e16e27af8"},{"path":"acceptance/stock.py","mode":"100644","blob":"896074ec411d6a78aa09767363cf0c053733355c"}]},"ladder":{"climbed":false,"above":null,"takes_unclaimed":false},"repo":"/srv/pantry","commit_type":null,"sandbox":"off","files":[],"scope_out":[]}',1.7982253658689808845e+09,'SUCCEEDED',23,'{"spend":{"iterations":6,"seconds":1.196,"usage":{"input_tokens":0,"output_tokens":0,"cost_usd":null},"requests":6,"unsettled":{"input_tokens":17131,"output_tokens":96000,"cost_usd":null}},"claims":{"proposed":1,"accepted":1,"check_failed":0,"check_error":0},"nudges":1,"nudge_statuses":["Nothing remains."],"checkpoint":"6bafcb45557463e5afc99612b050ff53946a7af7","last_green":"0911ad13d68447a7c6c81ac28f1a9d2a35bc8f99","open_claim":null,"base_green":false,"warnings":[],"base_moved_to":null,"commands":{"proposed":0,"refused":0,"executed":0},"review":null}',4,'0911ad13d68447a7c6c81ac28f1a9d2a35bc8f99','done',NULL,NULL,'Merge on the lower-case name.',' pantry/shopping.py | 2 +-
 1 file changed, 1 insertion(+), 1 deletion(-)',8,NULL,1.79822536828995347022e+09);
INSERT INTO "runs" VALUES('20261225-190248-78ee7a','4',1,'2a399bdd195511287fde6a290a68c61afb7a4a8b','40797eed8951ed1684d41184aec544d096bd7ed0c88705ab04b1897b98221066','{"run_id":"20261225-190248-78ee7a","item_id":"4","title":"Skip what is in stock","attempt":1,"project":"pantry","lane":"spinner","base_branch":"main","base":"2a399bdd195511287fde6a290a68c61afb7a4a8b","criterion":{"setup":null,"gates":["\"$PYTHON\" -m unittest","\"$PYTHON\" -m unittest acceptance.stock"],"timeout_seconds":900.0,"pins":["acceptance/**"],"pinned":[{"path":"acceptance/amounts.py","mode":"100644","blob":"2b82de9c45615133266b80ab939e4935b9ecf1f5"},{"path":"acceptance/merging.py","mode":"100644","blob":"9d6322898ea0084ef5f79c7440e58fff88a10621"},{"path":"acceptance/scaling.py","mode":"100644","blob":"4f9d28fbad8154d08b9fad60e60a4d2e16e27af8"},{"path":"acceptance/stock.py","mode":"100644","blob":"896074ec411d6a78aa09767363cf0c053733355c"}]},"ladder":{"climbed":false,"above":null,"takes_unclaimed":false},"repo":"/srv/pantry","commit_type":null,"sandbox":"off","files":[],"scope_out":[]}',1.79822536838694286348e+09,'FAILED',41,'{"spend":{"iterations":11,"seconds":3.171,"usage":{"input_tokens":0,"output_tokens":0,"cost_usd":null},"requests":11,"unsettled":{"input_tokens":39263,"output_tokens":176000,"cost_usd":null}},"claims":{"proposed":0,"accepted":0,"check_failed":0,"check_error":0},"nudges":2,"nudge_statuses":["I just want to be sure the tests pass.","I just want to be sure the tests pass."],"checkpoint":"de501fe5ac28730b8adb27f671213c9fd72469a1","last_green":"2670fca0e75dbf6df43fc6eeac68c8a37eb48727","open_claim":null,"base_green":false,"warnings":[],"base_moved_to":null,"commands":{"proposed":0,"refused":0,"executed":0},"review":null}',NULL,'2670fca0e75dbf6df43fc6eeac68c8a37eb48727','failed','FinishDiscipline',NULL,'The engine sat on a green, changed tree and never claimed it.',' pantry/shopping.py | 2 +-
 1 file changed, 1 insertion(+), 1 deletion(-)',10,NULL,1.79822537217808103553e+09);
INSERT INTO "runs" VALUES('20261225-190252-03611c','5',1,'2a399bdd195511287fde6a290a68c61afb7a4a8b','5b34f1cf6b043ca78cd7cdc0856ec8e25bc544bdbbc9c4d6480bb91dcbfbcc0c','{"run_id":"20261225-190252-03611c","item_id":"5","title":"Convert cups to millilitres","attempt":1,"project":"pantry","lane":"asker","base_branch":"main","base":"2a399bdd195511287fde6a290a68c61afb7a4a8b","criterion":{"setup":null,"gates":["\"$PYTHON\" -m unittest"],"timeout_seconds":900.0,"pins":["acceptance/**"],"pinned":[{"path":"acceptance/amounts.py","mode":"100644","blob":"2b82de9c45615133266b80ab939e4935b9ecf1f5"},{"path":"acceptance/merging.py","mode":"100644","blob":"9d6322898ea0084ef5f79c7440e58fff88a10621"},{"path":"acceptance/scaling.py","mode":"100644","blob":"4f9d28fbad8154d08b9fad60e60a4d2e16e27af8"},{"path":"acceptance/stock.py","mode":"100644","blob":"896074ec411d6a78aa09767363cf0c053733355c"}]},"ladder":{"climbed":false,"above":null,"takes_unclaimed":false},"repo":"/srv/pantry","commit_type":null,"sandbox":"off","files":[],"scope_out":[]}',1.7982253722574324607e+09,'BLOCKED',6,'{"spend":{"iterations":2,"seconds":0.039,"usage":{"input_tokens":0,"output_tokens":0,"cost_usd":null},"requests":2,"unsettled":{"input_tokens":3889,"output_tokens":32000,"cost_usd":null}},"claims":{"proposed":0,"accepted":0,"check_failed":0,"check_error":0},"nudges":0,"nudge_statuses":[],"checkpoint":null,"last_green":null,"open_claim":null,"base_green":true,"warnings":[],"base_moved_to":null,"commands":{"proposed":0,"refused":0,"executed":0},"review":null}',NULL,NULL,'blocked',NULL,NULL,'Which cup: US (237 ml) or metric (250 ml)?','',11,NULL,1.79822537270839500431e+09);
CREATE TABLE worker (name TEXT NOT NULL);
INSERT INTO "worker" VALUES('dispatcher-e1b5c652');
CREATE INDEX runs_of_item ON runs (item_id, number);
CREATE INDEX live_runs ON runs (item_id) WHERE ended_at IS NULL;
CREATE INDEX receipts_of_commit ON receipts (commit_id, criterion);
CREATE INDEX effects_of_run ON effects (run_id);
CREATE INDEX unsettled_effects ON effects (run_id) WHERE stage <> 'settled';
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
CREATE INDEX runs_by_end ON runs (ended_at);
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
COMMIT;
PRAGMA user_version = 3;
