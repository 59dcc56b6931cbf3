"""Missions. Their members and repairs run as any item does; this is all that happens around them."""
