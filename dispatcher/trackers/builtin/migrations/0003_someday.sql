-- The status `someday`. SQLite cannot change a CHECK, so the column is replaced.
DROP INDEX items_by_status;
DROP INDEX one_open_occurrence;
ALTER TABLE items RENAME COLUMN status TO earlier_status;
ALTER TABLE items ADD COLUMN status TEXT NOT NULL DEFAULT 'inbox'
    CHECK (status IN ('inbox', 'ready', 'active', 'review', 'waiting', 'someday', 'done', 'cancelled'));
UPDATE items SET status = earlier_status;
ALTER TABLE items DROP COLUMN earlier_status;
CREATE INDEX items_by_status ON items (status);
CREATE UNIQUE INDEX one_open_occurrence ON items (chore_id) WHERE status NOT IN ('done', 'cancelled');

-- When an item got its status, and when anything about it last changed. NULL if that was before this version.
ALTER TABLE items ADD COLUMN moved_at REAL;
ALTER TABLE items ADD COLUMN changed_at REAL;

CREATE TRIGGER item_added AFTER INSERT ON items BEGIN
    UPDATE items SET moved_at = new.created_at, changed_at = new.created_at WHERE id = new.id;
END;
CREATE TRIGGER item_moved AFTER UPDATE OF status ON items WHEN new.status <> old.status BEGIN
    UPDATE items SET moved_at = (julianday() - 2440587.5) * 86400 WHERE id = new.id;
END;
CREATE TRIGGER item_changed AFTER UPDATE OF status, task ON items BEGIN
    UPDATE items SET changed_at = (julianday() - 2440587.5) * 86400 WHERE id = new.id;
END;
CREATE TRIGGER item_commented AFTER INSERT ON comments BEGIN
    UPDATE items SET changed_at = (julianday() - 2440587.5) * 86400 WHERE id = new.item_id;
END;
