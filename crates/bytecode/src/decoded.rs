//! A program whose codes have been decoded.

use livescope_anno::Table;

use crate::blocks::Blocks;
use crate::decode::raw_instructions;
use crate::locations::Locations;
use crate::opcodes::{Form, Op};
use crate::{Code, CodeId, InstructionSet, Program, Span, canonical};

/// The control flow graph of each code in a [`Program`].
#[derive(Debug)]
pub struct Decoded<'a> {
    pub(crate) program: &'a Program,
    pub(crate) set: &'a InstructionSet,
    /// `None` for malformed code.
    pub(crate) blocks: Table<CodeId, Option<Blocks>>,
}

impl<'a> Decoded<'a> {
    /// Decodes a program that was compiled for `set`.
    pub fn new(program: &'a Program, set: &'a InstructionSet) -> Self {
        let blocks = program.codes.iter().map(|(_, code)| Blocks::of(program, code, set)).collect();
        Self { program, set, blocks }
    }

    /// The BLAKE3 digest of the canonical form. Programs that do different things never share it.
    ///
    /// It leaves out layout, positions, docstrings, the file, qualified names and the outermost code's name.
    /// A [`Foreign`](crate::Value::Foreign) constant counts only by its number.
    pub fn digest(&self) -> [u8; 32] {
        canonical::digest(self)
    }
}

impl Code {
    /// The source span of each instruction, except empty spans and those of frame set-up instructions.
    pub fn spans<'a>(&'a self, set: &'a InstructionSet) -> impl Iterator<Item = Span> + 'a {
        let mut locations = Locations::of(self);
        let is_of_frame = |opcode: u8| {
            let meaning = set.meaning(opcode);
            let pops_nothing = meaning.form == Form::One(Op::Plain) && (meaning.effect)(1).0 == 0;
            pops_nothing || meaning.form == Form::Resume || opcode == set.return_value
        };
        raw_instructions(self, set)
            .filter(move |raw| !is_of_frame(raw.opcode))
            .map(move |raw| locations.at(raw.unit))
            .filter(|span| span.start < span.end)
    }
}
