"""`riverlens selftest`: correctness and latency checks of this machine's GPU, with the CPU as the reference."""
