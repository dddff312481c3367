"""Speed and memory, measured beside the peers. docs/reference/performance.md says how to run each module."""
