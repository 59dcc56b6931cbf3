-- What came of the latest request on each item, so that any process can show it.
CREATE TABLE request_notices (
    item_id TEXT PRIMARY KEY,  -- empty for a request that is about no item
    details TEXT NOT NULL
);

-- A notice is out of date once its item is run or decided on.
CREATE TRIGGER run_outdates_notice AFTER INSERT ON runs
BEGIN
    DELETE FROM request_notices WHERE item_id = NEW.item_id;
END;

CREATE TRIGGER decision_outdates_notice AFTER INSERT ON decisions
BEGIN
    DELETE FROM request_notices WHERE item_id = NEW.item_id;
END;
