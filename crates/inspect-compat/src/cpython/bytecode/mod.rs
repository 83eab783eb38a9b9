//! Code objects: their instructions, and the names that they read.

mod code;
mod instructions;
mod opcodes;
mod reads;
mod stores;

pub(super) use code::Code;
pub(super) use instructions::{Instruction, Span};
pub(super) use opcodes::Op;
pub use reads::{Chain, CodeImport, CodeReads, read_bytecode};
