"""TensileLite's parameters: their spellings, how missing ones are derived, and which are valid."""
