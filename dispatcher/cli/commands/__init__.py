"""The commands. Each parses its arguments, makes a call into a lower layer, and prints the answer."""
