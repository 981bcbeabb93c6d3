-- One row. Every change to the history raises `revision`, so two indexers can share a store.
CREATE TABLE progress (deployment TEXT, revision BIGINT NOT NULL);
INSERT INTO progress VALUES (NULL, 0);

-- The blocks that the history can be taken back to, with the events read since the one before.
CREATE TABLE checkpoints (
    block BIGINT PRIMARY KEY,
    hash TEXT NOT NULL,
    time BIGINT NOT NULL,
    events BIGINT NOT NULL,
    is_final BIGINT NOT NULL
);

-- `block` is the checkpoint that wrote a record, or 0 if that was final.
CREATE TABLE records (
    key TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    parent TEXT,
    client TEXT,
    position BIGINT NOT NULL,
    block BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX records_by_kind ON records (kind, position);
CREATE INDEX records_by_parent ON records (kind, parent, position) WHERE parent IS NOT NULL;
CREATE INDEX records_by_client ON records (kind, client, position) WHERE client IS NOT NULL;
CREATE INDEX records_by_block ON records (block) WHERE block > 0;

-- Records as they were before a checkpoint that is not yet final.
CREATE TABLE replaced (
    key TEXT NOT NULL,
    block BIGINT NOT NULL,
    body TEXT NOT NULL,
    replaced_at BIGINT NOT NULL,
    PRIMARY KEY (key, replaced_at)
);

CREATE TABLE nodes (operator TEXT PRIMARY KEY, body TEXT NOT NULL);

-- What each service's listings were made from, to see when they must be made again.
CREATE TABLE catalogues (service BIGINT PRIMARY KEY, digest TEXT NOT NULL);
