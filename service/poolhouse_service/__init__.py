"""The poolhouse service and command line. Its interface is HTTP and `poolhouse`; no Python name here is public."""
