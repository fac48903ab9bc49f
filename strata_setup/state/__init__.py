"""The state folder, typed and read-only: kept tables, the ledger and the journal."""
