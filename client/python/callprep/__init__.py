"""The Python client of callprep."""
