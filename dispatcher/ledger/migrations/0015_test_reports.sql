-- A report is needed only while its receipt is fresh, and is deleted after that.
CREATE TABLE test_reports (
    id     INTEGER PRIMARY KEY REFERENCES receipts,
    report BLOB NOT NULL -- JSON, compressed with zlib
);

CREATE TABLE flaky_tests (
    project TEXT NOT NULL,
    name    TEXT NOT NULL,
    times   INTEGER NOT NULL,
    last_at REAL NOT NULL,
    PRIMARY KEY (project, name)
) WITHOUT ROWID;
