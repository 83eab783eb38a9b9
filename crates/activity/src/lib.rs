//! Scopes, reads and writes of Python code, and where a name may have been reassigned.
