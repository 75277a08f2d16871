"""Measurements behind docs/performance.md and docs/models.md. Run from the repository's root."""
