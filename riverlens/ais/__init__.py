"""AIS lines to checked reports to a table of vessels."""
