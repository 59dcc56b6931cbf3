"""The morning's work: the inbox, the decisions on it, and the page that serves both."""
