"""What every part shares: the site file, the event schema, boxes, geometry and time."""
