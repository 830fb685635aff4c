"""Start and stop processes: a server's workers, and the command that `callprep run` is given."""
