-- Bodies are already in lower case. A search checks the body itself, so the index needs no positions.
CREATE VIRTUAL TABLE session_search USING fts5(
    body, content = 'session_text', content_rowid = 'n', columnsize = 0, detail = none, tokenize = 'trigram case_sensitive 1'
);

CREATE TRIGGER session_text_inserted AFTER INSERT ON session_text BEGIN
    INSERT INTO session_search (rowid, body) VALUES (new.n, new.body);
END;

CREATE TRIGGER session_text_updated AFTER UPDATE ON session_text BEGIN
    INSERT INTO session_search (session_search, rowid, body) VALUES ('delete', old.n, old.body);
    INSERT INTO session_search (rowid, body) VALUES (new.n, new.body);
END;
