"""One item at a time: take it, run it, store its ending, deliver it, and recover it after a crash."""
