//! Qualified names such as `a.b[0]` as values, and the pass that assigns them.
//!
//! A [`QualName`] is self-contained. [`Names`] holds the names of one tree, interned to ids.
//!
//! ```
//! use livescope_qual_names::{Names, QualName};
//!
//! let tree = livescope_syntax::parse_expression(r#"config.sizes["x"][i]"#)?;
//! let names = Names::of(&tree);
//! let name = names.qual_name(names.at(tree.root()).unwrap(), tree.symbols());
//! assert_eq!(name.to_string(), "config.sizes['x'][i]");
//! assert_eq!(name.support_set(), [QualName::symbol("config"), QualName::symbol("i")].into());
//! # Ok::<(), livescope_syntax::Error>(())
//! ```

mod names;
mod parse;
mod qual_name;

pub use names::{LiteralId, Name, NameId, Names};
pub use parse::ParseError;
pub use qual_name::{Part, QualName};
