"""Counting the rows of a service's tables."""

from sqlalchemy import func, select


def count_rows(client, table):
    with client.service.database.connect() as connection:
        return connection.scalar(select(func.count()).select_from(table))
