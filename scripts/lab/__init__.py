"""What the tests, the demo, the soak and the benchmark share: a loopback origin, mounts and sample tables."""
