-- What the terminal last showed a person for approval: a proposal's commit, or a digest of a gate.
CREATE TABLE last_shown (
    item_id TEXT PRIMARY KEY,
    subject TEXT NOT NULL
);
