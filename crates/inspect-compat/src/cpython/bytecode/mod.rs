//! Code objects: their instructions, and the names that they read.

mod code;
mod instructions;
mod opcodes;

pub(super) use code::Code;
pub(super) use instructions::{Instruction, Span};
pub(super) use opcodes::Op;
