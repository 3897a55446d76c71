import os
import sys

import psycopg

with psycopg.connect(os.environ["APP_DATABASE_URL"]) as db:
    db.execute("UPDATE orders SET paid = true WHERE id = %s", [int(sys.argv[1])])
