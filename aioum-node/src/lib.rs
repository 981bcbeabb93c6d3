//! The AIOUM node: it sells calls, keeps the ledger and collects on chain.
