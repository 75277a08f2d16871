"""Who and what a ship is. No I/O."""
