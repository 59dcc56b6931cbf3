-- The last status that each item was given with `move`. A tracker's listing has no comments, and may have no times.
CREATE TABLE moves (item_id TEXT PRIMARY KEY, status TEXT NOT NULL, note TEXT, at REAL NOT NULL, since REAL);

-- When a person last decided on an item in a weekly review, which keeps it from going stale.
CREATE TABLE kept_items (item_id TEXT PRIMARY KEY, at REAL NOT NULL);
