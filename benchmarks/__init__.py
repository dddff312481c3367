"""Speed and memory, measured beside the peers. docs/performance.md says how to run each module."""
