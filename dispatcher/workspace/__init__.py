"""The checkouts in which engines and gates run: making, sandboxing, reading and reusing them."""
