//! Weak identity-keyed maps and compute-once entries.
