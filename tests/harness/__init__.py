"""Real servers, proxies and processes for the tests and the benchmarks. All stay on loopback."""
