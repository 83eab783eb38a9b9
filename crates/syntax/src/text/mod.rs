//! Python source as text: lines, and where a definition ends.
//!
//! Nothing here parses. The scanners read bytes, keep their state on the heap and accept any text.
//!
//! ```
//! use livescope_syntax::text::SourceText;
//!
//! let file = SourceText::new("class K:\n    def f(self):\n        return 1\n\nx = 2\n".into());
//! let method = file.block_at(2).unwrap();
//! assert_eq!(method.name(), "f");
//! assert_eq!(file.cut_block(&method).text(), "    def f(self):\n        return 1\n");
//! ```

mod blocks;
mod dedent;
mod defaults;
mod definition;
mod lambdas;
mod lines;
mod nesting;
mod source_text;
mod tokens;

pub use blocks::{Block, Class};
#[doc(hidden)]
pub use defaults::literal_defaults;
pub use definition::Definition;
pub use lambdas::Lambda;
pub(crate) use lines::{indentation_after_backslash, is_indented};
#[doc(hidden)]
pub use nesting::nesting_bound;
pub use source_text::SourceText;
