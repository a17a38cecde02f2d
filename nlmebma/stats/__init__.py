"""Monte Carlo and scoring on plain arrays, with no knowledge of files or PK."""
