"""Data files, read into validated dosing and sampling records."""
