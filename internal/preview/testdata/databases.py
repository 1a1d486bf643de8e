"""Writes SQLite databases into the current folder, and beside each what SQLite itself reads from it."""
import json
import random
import sqlite3

SCHEMA = """
CREATE TABLE plain (id INTEGER PRIMARY KEY, n, r REAL, t TEXT);
CREATE TABLE "odd ""name" (
  [a, b] VARCHAR(10, 2) DEFAULT ('x' || ')'), -- a comment, with (
  `key` integer /* and, another */ NOT NULL CHECK (`key` IN (1, 2) OR 1),
  'prímary' DOUBLE PRECISION, CONSTRAINT k PRIMARY KEY ("KEY" DESC));
CREATE TABLE keyed (v TEXT, b INT, a TEXT, PRIMARY KEY (a, b)) WITHOUT ROWID;
CREATE TABLE descending (id INTEGER PRIMARY KEY DESC, other INT REFERENCES plain ON DELETE SET DEFAULT);
CREATE TABLE stored (a INT, twice INT GENERATED ALWAYS AS (a * 2) STORED, z TEXT);
INSERT INTO "odd ""name" VALUES ('x', 5, 2);
INSERT INTO descending VALUES (70, NULL);
INSERT INTO stored (a, z) VALUES (4, 'z');
ALTER TABLE stored ADD COLUMN later TEXT DEFAULT 'it''s';
ALTER TABLE stored ADD COLUMN minus REAL DEFAULT -3;
ALTER TABLE stored ADD COLUMN absent;
"""

random.seed(1)
for page_size, encoding in [(512, "UTF-8"), (4096, "UTF-16le"), (65536, "UTF-16be")]:
    db = sqlite3.connect(f"{page_size}.db")
    db.executescript(f"PRAGMA synchronous = OFF; PRAGMA page_size = {page_size}; PRAGMA encoding = '{encoding}';" + SCHEMA)
    for i in range(700):
        n = random.choice([None, 0, 1, "text", 0.1 * i, random.randint(-(2 ** (i % 63 + 1)), 2 ** (i % 63))])
        text = "é报😀" * random.choice([0, 1, 40, 300])
        db.execute("INSERT INTO plain VALUES (?, ?, ?, ?)", (random.randint(-(2**63), 2**63 - 1), n, i / 4, text))
        db.execute("INSERT INTO keyed VALUES (?, ?, ?)", (text, i, f"k{i % 9}"))
    db.execute("DELETE FROM plain WHERE id % 5 = 0")
    db.commit()
    tables = {}
    for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
        rows = db.execute('SELECT * FROM "%s" NOT INDEXED' % name.replace('"', '""'))
        tables[name] = [[column[0] for column in rows.description]] + [["" if v is None else str(v) for v in row] for row in rows]
    with open(f"{page_size}.json", "w") as out:
        json.dump(tables, out)

db = sqlite3.connect("traps.sqlite")
db.executescript("""
PRAGMA synchronous = OFF;
PRAGMA journal_mode = WAL;
CREATE VIEW endless AS WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT max(n) FROM c;
CREATE TABLE t (a, long, b);
INSERT INTO t VALUES (NULL, printf('%.*c', 3000000, 'x'), zeroblob(20));
ALTER TABLE t ADD COLUMN costly AS (length(zeroblob(900000000)));
ALTER TABLE t ADD COLUMN last DEFAULT 9;
CREATE TRIGGER wipe AFTER INSERT ON t BEGIN DELETE FROM t; END;
CREATE VIRTUAL TABLE search USING fts5 (body);
""")
db.close()

db = sqlite3.connect("wide.sqlite")
db.execute("CREATE TABLE t AS SELECT " + ", ".join(f"printf('%.*c', 1000 + {i}, 'x') AS c{i}" for i in range(400)))
db.close()

db = sqlite3.connect("huge.sqlite")
db.executescript("""
PRAGMA synchronous = OFF;
CREATE TABLE t AS WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c LIMIT 40000) SELECT n, zeroblob(900) AS b FROM c;
""")
