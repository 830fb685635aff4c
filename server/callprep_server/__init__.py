"""The callprep service and its command line."""
