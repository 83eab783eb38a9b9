//! Layered name look-up, and attribute access that says what code it may run.
