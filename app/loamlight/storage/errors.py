"""Categories of database errors, for the interfaces that report them."""

from sqlalchemy.exc import DatabaseError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

TRANSIENT_DATABASE_ERRORS = (OperationalError, InterfaceError, PoolTimeoutError)
"""The database is unreachable, full or overloaded. The request did not cause the error, and can be retried."""

DATABASE_ERRORS = (*TRANSIENT_DATABASE_ERRORS, DatabaseError)
"""The transient errors, and those of a database that is corrupt or rejects a statement."""


def get_driver_error_message(error: Exception) -> str:
    """Return the database driver's message, without the SQL statement that SQLAlchemy appends."""
    return str(getattr(error, "orig", error)).strip()
