"""The pre-merge gate: records layouts in a lock, finds what has changed, and tells it to CI systems."""
