"""The Python API: `tune`, `load` and their result. Table libraries are imported only when a table is used."""
