"""SQLAlchemy tables and queries for the prediction log, calibrations and lab results, on Postgres or SQLite."""
