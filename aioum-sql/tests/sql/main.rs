//! The same promises on both databases, and what only one of them needs.

#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod both;
mod files;
mod migrations;
mod postgres;

use aioum_sql::{Database, Format, Result, Step, params};

const CREATE: Step = Step {
    sqlite: "CREATE TABLE notes (id BIGINT PRIMARY KEY, body TEXT, data BLOB)",
    postgres: "CREATE TABLE notes (id BIGINT PRIMARY KEY, body TEXT, data BYTEA)",
};
const NOTES: Format =
    Format { name: "test notes", id: *b"TNOT", first_version: 1, steps: &[CREATE] };

async fn open(url: &str) -> Result<Database> {
    Database::open(&url.parse()?, NOTES).await
}

async fn add(notes: &Database, id: u64) -> Result<u64> {
    notes.write(move |tx| tx.execute("INSERT INTO notes (id) VALUES ($1)", params![id])).await
}

async fn ids(notes: &Database) -> Vec<u64> {
    let ids = notes.read(|tx| tx.query("SELECT id FROM notes ORDER BY id", &[], |row| row.get(0)));
    ids.await.unwrap()
}
