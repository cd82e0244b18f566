"""Brings the values that the extension does not read by itself into a form that it does."""
