"""Changes a table at random while `forebay ingest` follows it and is killed."""

import json
import os
import random
import signal
import subprocess
import time
from collections import Counter

# The first keeps one record for each key. The second appends, so it would show a doubled row.
DATASETS = {"current": [], "history": ["--no-key"]}


class Churn:
    def __init__(self, forebay, database, seed):
        self.forebay, self.database, self.random = forebay, database, random.Random(seed)
        self.rows = self.kills = 0
        self.settled, self.slow = [], []
        self.seconds = 1.0
        stamp = "timestamptz" if database.is_postgresql else "timestamp(6) NULL"
        self.now = "now()" if database.is_postgresql else "now(6)"
        database.run(
            "CREATE TABLE stock (id bigint PRIMARY KEY, revision int, label varchar(40), "
            f"changed_at {stamp})"
        )
        database.run("CREATE INDEX stock_changed_at ON stock (changed_at)")
        self.session = database.connect()

    def play(self, kills):
        self.insert()
        for dataset in DATASETS:
            self.ingest(dataset)
        while self.kills < kills:
            for _ in range(self.random.randint(1, 4)):
                self.random.choice([self.insert, self.update, self.begin_slow, self.end_slow])()
            self.insert()
            dataset = self.random.choice(list(DATASETS))
            (self.kill if self.random.random() < 0.7 else self.ingest)(dataset)
        while self.slow:
            self.end_slow()
        for dataset in DATASETS:
            self.ingest(dataset)

    def insert(self):
        self.settled += self._insert(self.session, self.random.randint(1, 1500))

    def update(self):
        self._update(self.session, self.random.sample(self.settled, min(40, len(self.settled))))

    def begin_slow(self):
        """Its rows are stamped now, and committed many runs later: far past the look-back."""
        if len(self.slow) < 3:
            session = self.database.connect()
            session.cursor().execute("BEGIN")
            held, self.settled = self.settled[:5], self.settled[5:]
            self._update(session, held)
            self.slow.append((session, held + self._insert(session, 20)))

    def end_slow(self):
        if self.slow:
            session, ids = self.slow.pop(self.random.randrange(len(self.slow)))
            session.commit()
            session.close()
            self.settled += ids

    def _insert(self, session, count):
        ids = list(range(self.rows + 1, self.rows + count + 1))
        self.rows += count
        stamps = self.random.choices([self.now, "NULL"], [200, 1], k=count)
        values = (f"({id}, 0, 'item {id}', {at})" for id, at in zip(ids, stamps, strict=True))
        session.cursor().execute(f"INSERT INTO stock VALUES {', '.join(values)}")
        return ids

    def _update(self, session, ids):
        for id in ids:
            change = f"revision = revision + 1, changed_at = {self.now}"
            session.cursor().execute(f"UPDATE stock SET {change} WHERE id = {id}")

    def _command(self, dataset):
        source = ["ingest", self.database.url, "--table", "stock", "--dataset", dataset]
        return [*source, "--delta-column", "changed_at", "--look-back", "1s", *DATASETS[dataset]]

    def ingest(self, dataset):
        start = time.monotonic()
        done = self.forebay.run(*self._command(dataset))
        assert done.returncode == 0, done.stdout + done.stderr
        self.seconds = time.monotonic() - start

    def kill(self, dataset):
        process = self.forebay.start(*self._command(dataset))
        try:
            # Most of a short command is Python starting, where a kill proves little.
            process.wait(self.seconds * self.random.uniform(0.55, 1))
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
        ended = process.wait()
        assert ended in (0, -signal.SIGKILL), self.forebay.log.read_text()
        self.kills += ended != 0
        self.seconds *= 1 if ended else 0.9

    def faults(self):
        """Rows that were lost, doubled or changed, by dataset."""
        table = Counter(self.database.run("SELECT id, revision, label FROM stock"))
        current, history = map(self._exported, DATASETS)
        return {
            "current": sorted((table - current) + (current - table)),
            "history": sorted({*(table - history), *(row for row in history if history[row] > 1)}),
        }

    def _exported(self, dataset):
        records = map(json.loads, self.forebay.run("export", dataset).stdout.splitlines())
        return Counter((each["id"], each["revision"], each["label"]) for each in records)
