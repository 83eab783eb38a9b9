//! Digests of object graphs that may have cycles, shared nodes and unordered parts.
//!
//! An [`Encoder`] hashes what one node holds. A [`Graph`] of such nodes gives a [`Fingerprint`].
//!
//! ```
//! use livescope_digest::{Encoder, Graph};
//!
//! let key_of = |text| {
//!     let (mut graph, mut encoder) = (Graph::default(), Encoder::default());
//!     encoder.text(text);
//!     graph.node_mut(0).label = encoder.finish();
//!     graph.fingerprint("3.12", || Ok::<_, ()>(())).unwrap()
//! };
//! assert_eq!(key_of("a"), key_of("a"));
//! assert_ne!(key_of("a"), key_of("b"));
//! ```

mod digest;
mod graph;
pub mod large;
mod tag;

pub use digest::{Digest, Encoder, Fingerprint};
pub use graph::{Graph, Node, NodeId};
pub use tag::Tag;
