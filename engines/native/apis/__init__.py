"""The wire formats of the model APIs: one module for each, behind `contract.Api`."""
