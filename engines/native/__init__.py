"""The `native` engine: a small agent loop over a model API."""
