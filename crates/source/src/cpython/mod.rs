//! The text of live functions, classes and modules, and new functions from trees.
//!
//! A code object names a file and a line, but that proves nothing:
//!
//! ```python
//! def f(a, b): return a + b                       # the file may be edited after this has run
//! exec(compile(other_tree, f.__code__.co_filename, "exec"))     # and any code may claim to be from it
//! ```
//!
//! So a text is accepted only if it compiles to exactly the same code. The terms:
//!
//! - A *document* is one version of one file or notebook cell. `table` keeps the recent ones.
//! - An *origin* is a file name and the module that ran it. `disk` and `providers` turn it into documents.
//! - A *candidate* is a document that is being tried for an origin. `search` tries them in turn.
//! - The *proof* that a candidate holds a code object's text is equal code, either in a `.pyc` that is known to
//!   be of this document, or in what a *recipe* compiles from it.

mod autoreload;
mod candidate;
mod class;
mod compiled;
mod definition;
mod disk;
mod document;
mod function;
mod literals;
mod module;
mod node_span;
mod origin;
mod parsed;
mod private_class;
mod providers;
mod rebuild;
mod rebuilt;
mod same_code;
mod search;
mod table;

pub use self::class::{FunctionIn, class_source};
pub use self::function::{code_source, file_of, function_source, parse_function};
pub use self::module::{module_code_source, module_source};
pub use self::node_span::span_of;
pub use self::parsed::ParsedFunction;
pub use self::rebuild::{compile_definition, is_tree_of, rebuild, with_code};
