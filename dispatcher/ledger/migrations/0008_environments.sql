-- The digest of the setup command, the files in setup_inputs and the toolchain. NULL without setup_inputs.
ALTER TABLE receipts ADD COLUMN environment TEXT;

CREATE INDEX receipts_of_tree ON receipts (tree);
