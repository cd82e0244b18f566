"""Reads a run's folder: JSON lines become checked records, and records become a `Run`."""
