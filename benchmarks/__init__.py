"""Measurements that are too slow, or need too much outside data, to be tests."""
