"""How the bundled weights are made. Run from the repository's root; see docs/models.md."""
