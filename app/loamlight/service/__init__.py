"""The application services that the HTTP API and the command line share, built on the models and the database."""
