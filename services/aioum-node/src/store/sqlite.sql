-- One row. `owner` names the chain and the operator, and `serves` is set while this is the ledger
-- that knows their bills.
CREATE TABLE progress (owner TEXT, serves INTEGER NOT NULL, final_block INTEGER) STRICT;
INSERT INTO progress VALUES (NULL, 0, NULL);

CREATE TABLE sessions (
    id BLOB NOT NULL UNIQUE,
    wake_at INTEGER NOT NULL,
    owed INTEGER NOT NULL,
    block INTEGER NOT NULL,
    first_seen INTEGER NOT NULL,
    sighting TEXT NOT NULL
) STRICT;
CREATE INDEX sessions_due ON sessions (wake_at);
CREATE INDEX sessions_owed ON sessions (owed) WHERE owed = 1;
CREATE INDEX sessions_block ON sessions (block);

-- Each session's ledger is a log. A row with no call is Closing, and one with no outcome is Admitted.
CREATE TABLE filed_records (
    session BLOB NOT NULL,
    number INTEGER NOT NULL,
    call BLOB,
    request_hash BLOB,
    time INTEGER,
    amount BLOB,
    signature BLOB,
    run INTEGER,
    outcome INTEGER,
    response_hash BLOB,
    response INTEGER,
    PRIMARY KEY (session, number)
) STRICT, WITHOUT ROWID;

-- Rows come here first, so that a commit writes one page and not one for each session.
CREATE TABLE new_records AS SELECT * FROM filed_records;
CREATE VIEW records AS SELECT * FROM filed_records UNION ALL SELECT * FROM new_records;

-- One with no body is a file beside the ledger. Any failure ends the transaction, so FAIL only
-- spares SQLite a copy of each page for undoing the statement.
CREATE TABLE responses (
    key INTEGER PRIMARY KEY ON CONFLICT FAIL,
    stored_at INTEGER NOT NULL ON CONFLICT FAIL,
    bytes INTEGER NOT NULL ON CONFLICT FAIL,
    body BLOB
) STRICT;

-- The x402 payments that a call has run for. An id is the payer, then the nonce.
CREATE TABLE sales (
    id BLOB PRIMARY KEY,
    fingerprint BLOB NOT NULL,
    since_block INTEGER NOT NULL,
    forget_at INTEGER NOT NULL,
    run INTEGER NOT NULL,
    state TEXT NOT NULL,
    response INTEGER,
    response_hash BLOB,
    transaction_hash TEXT
) STRICT, WITHOUT ROWID;
CREATE INDEX sales_by_age ON sales (forget_at);

-- The totals of the x402 sales, and of the sessions that have been deleted.
CREATE TABLE earnings (
    service INTEGER NOT NULL,
    asset BLOB NOT NULL,
    totals TEXT NOT NULL,
    PRIMARY KEY (service, asset)
) STRICT, WITHOUT ROWID;

CREATE TABLE node_keys (secret BLOB PRIMARY KEY, retired_at INTEGER) STRICT, WITHOUT ROWID
