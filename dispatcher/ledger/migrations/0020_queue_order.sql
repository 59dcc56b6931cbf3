-- The order that a person last gave the queue. Few trackers could store one.
CREATE TABLE queue_order (
    item_id  TEXT PRIMARY KEY,
    number   INTEGER NOT NULL,
    priority TEXT NOT NULL, -- this and the due date are as they were then
    due      REAL
);
