//! The values that the names in a Python function have right now, or the reason for having none.
