"""One function for each thing that a person can ask. The terminal, the page and MCP all call these."""
