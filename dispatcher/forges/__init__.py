"""Pull requests: one contract, and GitHub and Gitea behind it."""
