"""The SQLite store, its outbox and its images."""
