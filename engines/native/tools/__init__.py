"""The tools that the native engine gives its model, and the code that runs their calls."""
