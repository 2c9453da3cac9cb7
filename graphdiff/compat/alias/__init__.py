"""What `import tensorflow` gives: graphdiff, and the old and internal names that only the alias has."""
