"""Where runs and conversations are kept: memory, SQLite or PostgreSQL."""
