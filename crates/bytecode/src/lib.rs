//! CPython bytecode in a form that ignores layout, and the names that it reads.
//!
//! A [`Program`] is a copy of a code object with all that is nested in it. [`Decoded`] turns each code into a
//! graph of instructions, which gives its digest and its reads. This crate knows neither source text nor live values. With
//! the `python` feature, `cpython` starts from a live code object.

#![forbid(unsafe_code)]

mod blocks;
mod canonical;
#[cfg(feature = "python")]
pub mod cpython;
mod decode;
mod decoded;
mod details;
mod jumps;
mod locations;
mod opcodes;
mod peephole;
mod program;
mod reader;

pub use decoded::Decoded;
pub use details::{Argument, Call, Callee, Details, Membership, Rebound};
pub use locations::Span;
pub use opcodes::InstructionSet;
pub use program::{Code, CodeId, Program, Value, ValueId};
pub use reader::Purpose;
