"""Tracks, their links to AIS, and their course through the picture. No I/O."""
