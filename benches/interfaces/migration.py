"""`hooklane-server migrate`, from format 1, in a second database of the server's Postgres."""

import subprocess
from collections.abc import Iterator
from urllib.parse import urlsplit

from server import ENVIRONMENT, HERE, PROGRAMS, ROOT, Server, connect
from timing import PATIENCE, Timing, check, timed
from traffic import USUAL, compact

DUMP = ROOT / "tests/releases/0.1.0/dump.sql"
# The dump makes its indexes last. Rows go in much faster before that.
FIRST_INDEX = "\nALTER TABLE ONLY "
DELIVERED = "SELECT count(*) FROM hooklane.delivered"
HOURLY = "SELECT sum(delivered) FROM hooklane.hours WHERE owner = ''"


def rows(server: Server, scale: int) -> Iterator[Timing]:
    events = 100_000 * scale
    with connect(server.database_url) as database:
        database.execute("CREATE ROLE shop")
        database.execute("CREATE DATABASE format_1")
    url = urlsplit(server.database_url)._replace(path="/format_1").geturl()

    with connect(url) as database:

        def count(query: str) -> int:
            (row,) = database.execute(query)
            return int(row[0])

        dump = DUMP.read_text()
        indexes = dump.index(FIRST_INDEX)
        database.execute(dump[:indexes])
        before = count(DELIVERED)
        values = {"events": events, "data": compact(USUAL).encode()}
        database.execute((HERE / "format_1.sql").read_text(), values)
        database.execute("SET maintenance_work_mem = '256MB'")
        database.execute(dump[indexes:])
        database.execute("VACUUM ANALYZE")
        database.execute("CHECKPOINT")

        def migrate(_: int) -> int:
            command = [f"{PROGRAMS}/hooklane-server", "migrate", "--database-url", url]
            done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, timeout=PATIENCE)
            if done.returncode:
                raise RuntimeError(done.stderr.decode())
            return count("SELECT count(*) FROM hooklane.migrations WHERE version = 2")

        yield timed("delivered events in format 1", events, migrate, gives=1, runs=1)
        check("delivered events", count(DELIVERED), before + events)
        check("events in the hourly sums", count(HOURLY), before + events)
