//! Python text to a numbered syntax tree: cutting, parsing, limits and a bridge to `ast`.

#[cfg(feature = "python")]
pub mod cpython;
pub mod text;
