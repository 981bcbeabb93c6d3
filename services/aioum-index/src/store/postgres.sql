CREATE TABLE listings (
    id BIGINT PRIMARY KEY,
    service BIGINT NOT NULL,
    terms TEXT COLLATE "C" NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX listings_by_service ON listings (service);

CREATE TABLE words (word TEXT COLLATE "C" PRIMARY KEY, listings BIGINT NOT NULL);
INSERT INTO words VALUES ('*', 0);

-- Each term's listings in the order of their ids, which a GIN index cannot give: with it, a search
-- for a common word would read and sort every match.
CREATE TABLE listing_terms (term TEXT COLLATE "C", id BIGINT, PRIMARY KEY (term, id));

CREATE FUNCTION listings_added() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO listing_terms SELECT unnest(string_to_array(terms, ' ')), id FROM added ORDER BY 1, 2;
    RETURN NULL;
END $$;
CREATE TRIGGER listings_added AFTER INSERT ON listings REFERENCING NEW TABLE AS added
    EXECUTE FUNCTION listings_added();

CREATE FUNCTION listing_removed() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    DELETE FROM listing_terms WHERE term = ANY (string_to_array(OLD.terms, ' ')) AND id = OLD.id;
    RETURN NULL;
END $$;
CREATE TRIGGER listing_removed AFTER DELETE ON listings FOR EACH ROW
    EXECUTE FUNCTION listing_removed();
