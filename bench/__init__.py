"""Speed and size, measured on real processes. docs/performance.md has the method and the figures."""
