"""Loading the databases that earlier versions wrote."""

from contextlib import closing

from sqlalchemy import MetaData, create_engine, select

from loamlight.storage.database import Database


def load_legacy_database(path, revision, database_url):
    """Migrate the database at `database_url` to `revision`, and copy the rows of the SQLite file `path` into it."""
    source_engine = create_engine(f"sqlite:///file:{path}?immutable=1&uri=true")
    source_metadata = MetaData()
    source_metadata.reflect(source_engine)
    with closing(Database(database_url)) as database:
        database.migrate(revision)
        with source_engine.connect() as source_connection, database.begin_transaction() as target_connection:
            target_metadata = MetaData()
            target_metadata.reflect(target_connection)
            for table in source_metadata.sorted_tables:
                if table.name == "alembic_version":
                    continue
                rows = source_connection.execute(select(table)).mappings().all()
                if rows:
                    target_connection.execute(target_metadata.tables[table.name].insert(), rows)
    source_engine.dispose()
