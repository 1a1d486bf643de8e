CREATE INDEX command_search ON command_words USING gin (string_to_array(words, ' ')) WITH (gin_pending_list_limit = 256);

CREATE FUNCTION forget_command_words() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM command_words WHERE n = OLD.n;
    RETURN NULL;
END
$$;

CREATE TRIGGER command_deleted AFTER DELETE ON commands FOR EACH ROW EXECUTE FUNCTION forget_command_words();
