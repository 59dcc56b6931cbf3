"""What `init` proposes for a repository. It reads files and model lists, and calls no model."""
