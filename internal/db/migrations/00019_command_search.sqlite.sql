CREATE VIRTUAL TABLE command_search USING fts5(
    words, content = 'command_words', content_rowid = 'n', columnsize = 0, detail = none, tokenize = 'ascii'
);
-- An erased command's words leave the index at once, with no merge.
INSERT INTO command_search (command_search, rank) VALUES ('secure-delete', 1);

CREATE TRIGGER command_words_inserted AFTER INSERT ON command_words BEGIN
    INSERT INTO command_search (rowid, words) VALUES (new.n, new.words);
END;

CREATE TRIGGER command_deleted AFTER DELETE ON commands BEGIN
    INSERT INTO command_search (command_search, rowid, words) SELECT 'delete', n, words FROM command_words WHERE n = old.n;
    DELETE FROM command_words WHERE n = old.n;
END;
