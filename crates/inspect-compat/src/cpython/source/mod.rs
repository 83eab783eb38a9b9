//! The text of live functions and classes, checked against their code.
//!
//! `origin` lists the texts that a code object may have come from, and `evidence` decides whether to
//! believe one: by the file's age and `spot_check`, else by compiling it again.

mod class;
mod clock;
mod compiled;
mod document;
mod evidence;
mod function;
mod literals;
mod object;
mod origin;
mod same_code;
mod spot_check;
mod table;

pub use class::class_source;
pub use function::function_source;
pub use object::Source;
