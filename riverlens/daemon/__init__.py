"""The station, and the threads and clocks that drive it."""
