//! The binary that embeds Python.

fn main() {}
