"""Reviewing results: the inbox, the decisions on it, and the web page that serves both."""
