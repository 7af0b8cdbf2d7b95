"""Reads what users have: configurations, TensileLite logic and benchmark files, and layout files."""
