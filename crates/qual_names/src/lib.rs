//! Qualified names such as `a.b[0]` as values, and the pass that assigns them.
