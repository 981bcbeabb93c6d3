-- sqlite.sql describes the tables. A table is a log here already, so one holds all records.
CREATE TABLE progress (owner TEXT, serves BIGINT NOT NULL, final_block BIGINT);
INSERT INTO progress VALUES (NULL, 0, NULL);

CREATE TABLE sessions (
    id BYTEA PRIMARY KEY,
    wake_at BIGINT NOT NULL,
    owed BIGINT NOT NULL,
    block BIGINT NOT NULL,
    first_seen BIGINT NOT NULL,
    sighting TEXT NOT NULL
);
CREATE INDEX sessions_due ON sessions (wake_at);
CREATE INDEX sessions_owed ON sessions (owed) WHERE owed = 1;
CREATE INDEX sessions_block ON sessions (block);

CREATE TABLE records (
    session BYTEA NOT NULL,
    number BIGINT NOT NULL,
    call BYTEA,
    request_hash BYTEA,
    time BIGINT,
    amount BYTEA,
    signature BYTEA,
    run BIGINT,
    outcome BIGINT,
    response_hash BYTEA,
    response BIGINT,
    PRIMARY KEY (session, number)
);

CREATE TABLE responses (
    key BIGINT PRIMARY KEY,
    stored_at BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    body BYTEA NOT NULL
);
-- Most are never read, so compressing them would only slow the commit.
ALTER TABLE responses ALTER body SET STORAGE EXTERNAL;

CREATE TABLE sales (
    id BYTEA PRIMARY KEY,
    fingerprint BYTEA NOT NULL,
    since_block BIGINT NOT NULL,
    forget_at BIGINT NOT NULL,
    run BIGINT NOT NULL,
    state TEXT NOT NULL,
    response BIGINT,
    response_hash BYTEA,
    transaction_hash TEXT
);
CREATE INDEX sales_by_age ON sales (forget_at);

CREATE TABLE earnings (
    service BIGINT NOT NULL,
    asset BYTEA NOT NULL,
    totals TEXT NOT NULL,
    PRIMARY KEY (service, asset)
);

CREATE TABLE node_keys (secret BYTEA PRIMARY KEY, retired_at BIGINT);

CREATE SEQUENCE runs AS INTEGER CYCLE
