"""A running server's settings, ports, watched files and telemetry."""
