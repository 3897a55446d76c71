"""The session has an engine for orders, and no default one."""

import os
import sys

from sqlalchemy import create_engine, make_url
from sqlalchemy.orm import sessionmaker

from models import Order
from recipe import pay

url = make_url(os.environ["APP_DATABASE_URL"]).set(drivername="postgresql+psycopg")
pay(sessionmaker(binds={Order: create_engine(url)}), int(sys.argv[1]))
