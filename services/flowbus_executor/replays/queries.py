from flowbus_runtime.database import Queries

SQL = Queries(__package__, "sql/replays.sql")
