-- When a comment was written. NULL if that was before this version.
ALTER TABLE comments ADD COLUMN at REAL;
