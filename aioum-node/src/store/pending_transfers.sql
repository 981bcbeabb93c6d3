-- The x402 payments that a call has been let in for, until their transfers are mined or given up.
-- An id is that of the sale, and `mined_by` is the highest integer until a block has the transfer.
CREATE TABLE IF NOT EXISTS pending_transfers (
    id BYTEA PRIMARY KEY,
    price TEXT NOT NULL,
    mined_by BIGINT NOT NULL,
    purchase TEXT NOT NULL
)
