//! Fingerprints, guards and caches that cover everything a Python function uses.
