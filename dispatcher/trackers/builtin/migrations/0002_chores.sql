-- A recurring chore. Each occurrence is an item, and a copy of the one before.
CREATE TABLE chores (
    id     INTEGER PRIMARY KEY,
    every  TEXT NOT NULL, -- the schedule, as it was written
    due_at REAL NOT NULL  -- when the next occurrence is due
);

ALTER TABLE items ADD COLUMN chore_id INTEGER REFERENCES chores ON DELETE SET NULL;
CREATE INDEX items_of_chore ON items (chore_id) WHERE chore_id IS NOT NULL;
CREATE UNIQUE INDEX one_open_occurrence ON items (chore_id) WHERE status NOT IN ('done', 'cancelled');
