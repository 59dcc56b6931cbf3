"""Rules on whether an item may start, and whether its work may be pushed or merged."""
