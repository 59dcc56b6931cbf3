"""Pure rules over frozen data: no I/O, clock or randomness."""
