"""From the readings that fit the shapes to the one that the values bear out."""
