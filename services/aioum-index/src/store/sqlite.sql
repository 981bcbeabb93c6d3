CREATE TABLE listings (
    id INTEGER PRIMARY KEY,
    service INTEGER NOT NULL,
    terms TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX listings_by_service ON listings (service);

CREATE TABLE words (word TEXT PRIMARY KEY, listings INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO words VALUES ('*', 0);

-- The terms arrive stemmed, so the tokenizer only has to split them at spaces.
CREATE VIRTUAL TABLE listing_terms USING fts5(
    terms, content = listings, content_rowid = id, detail = none, columnsize = 0,
    tokenize = "ascii tokenchars '^=@#*'"
);
CREATE TRIGGER listing_added AFTER INSERT ON listings BEGIN
    INSERT INTO listing_terms (rowid, terms) VALUES (new.id, new.terms);
END;
CREATE TRIGGER listing_removed AFTER DELETE ON listings BEGIN
    INSERT INTO listing_terms (listing_terms, rowid, terms) VALUES ('delete', old.id, old.terms);
END;
