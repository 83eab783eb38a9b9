//! The canonical form: bytes that two code objects share only if they do the same thing.
//!
//! It holds the parameters, variables and flags, then the blocks. Names and constants are written out where they
//! are used. So their order in the code object does not matter, and one that is never loaded, such as a docstring,
//! is left out. Nested code is written as its name and its digest. The encoding is unambiguous.

use livescope_anno::Table;
use livescope_syntax::Constant;
use smallvec::SmallVec;

use crate::blocks::Blocks;
use crate::decode::{Instruction, Operand};
use crate::opcodes::Op;
use crate::program::flags;
use crate::{Code, Decoded, Value, ValueId};

/// A constant whose encoding is longer than this is replaced by its digest.
const MAX_INLINE_CONSTANT_LEN: usize = 64;
type Short = SmallVec<[u8; MAX_INLINE_CONSTANT_LEN]>;

#[repr(u8)]
enum Tag {
    None,
    Ellipsis,
    False,
    True,
    Int,
    Float,
    Complex,
    Str,
    Bytes,
    Tuple,
    FrozenSet,
    Slice,
    Code,
    Foreign,
    Digest,
    Blocks,
    Undecoded,
}

/// The digest of the outermost code. Each value is written once, after its parts, so the cost is linear.
pub(crate) fn digest(decoded: &Decoded<'_>) -> [u8; 32] {
    let program = decoded.program;
    let mut writer = Writer {
        decoded,
        bytes: Vec::with_capacity(512),
        values: Table::with_capacity(program.values.len()),
    };
    for (_, value) in program.values.iter() {
        writer.value(value);
        let short = writer.shorten();
        writer.values.push(short);
    }
    if let Some((outermost, code)) = program.codes.iter().next_back() {
        writer.code(code, decoded.blocks[outermost].as_ref());
    }
    writer.bytes.push(program.has_escaped_names.into());
    blake3::hash(&writer.bytes).into()
}

struct Writer<'a> {
    decoded: &'a Decoded<'a>,
    bytes: Vec<u8>,
    values: Table<ValueId, Short>,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value) {
        match value {
            Value::Literal(literal) => self.literal(literal),
            Value::Tuple(items) => self.sequence(Tag::Tuple, items),
            Value::Slice(parts) => self.sequence(Tag::Slice, parts),
            Value::FrozenSet(members) => {
                let mut members = members.clone();
                members.sort_unstable_by(|&one, &other| self.values[one].cmp(&self.values[other]));
                self.sequence(Tag::FrozenSet, &members);
            }
            &Value::Code(id) => {
                let Decoded { program, blocks, .. } = self.decoded;
                self.tag(Tag::Code);
                self.text(program.codes[id].name.map_or("", |name| &program.symbols[name]).as_bytes());
                self.code(&program.codes[id], blocks[id].as_ref());
            }
            &Value::Foreign(number) => {
                self.tag(Tag::Foreign);
                self.number(number);
            }
        }
    }

    fn literal(&mut self, literal: &Constant) {
        match literal {
            Constant::None => self.tag(Tag::None),
            Constant::Ellipsis => self.tag(Tag::Ellipsis),
            &Constant::Bool(is_true) => self.tag(if is_true { Tag::True } else { Tag::False }),
            Constant::Int(value) => self.field(Tag::Int, &value.to_signed_bytes_le()),
            Constant::Float(bits) => self.field(Tag::Float, &bits.to_le_bytes()),
            Constant::Complex(real, imaginary) => {
                self.field(Tag::Complex, [real.to_le_bytes(), imaginary.to_le_bytes()].as_flattened());
            }
            Constant::Str(text) => self.field(Tag::Str, text),
            Constant::Bytes(bytes) => self.field(Tag::Bytes, bytes),
            _ => self.tag(Tag::Foreign),
        }
    }

    fn code(&mut self, code: &Code, blocks: Option<&Blocks>) {
        let symbols = &self.decoded.program.symbols;
        self.bytes.push(self.decoded.set.minor_version);
        self.number((code.flags & !flags::WITHOUT_EFFECT) as usize);
        code.argument_counts.iter().for_each(|&count| self.number(count as usize));
        self.number(code.variables.len());
        code.variables.iter().for_each(|&name| self.text(symbols[name].as_bytes()));
        self.number(code.free_count);
        self.number(code.cells.len());
        code.cells.iter().for_each(|&slot| self.number(slot));
        let Some(Blocks { blocks, instructions, .. }) = blocks else {
            self.field(Tag::Undecoded, &code.bytes);
            self.text(&code.exception_table);
            self.number(code.names.len());
            code.names.iter().for_each(|&name| self.text(symbols[name].as_bytes()));
            return self.sequence(Tag::Tuple, &code.constants);
        };
        self.tag(Tag::Blocks);
        self.number(blocks.len());
        for block in blocks {
            self.number(block.instructions.len());
            instructions[block.instructions.clone()].iter().for_each(|it| self.instruction(code, it));
            for edge in [block.next, block.target, block.handler.map(|handler| handler.target)] {
                self.number(edge.map_or(0, |block| block as usize + 1));
            }
            if let Some(handler) = block.handler {
                self.number(handler.depth as usize);
                self.bytes.push(handler.pushes_offset.into());
            }
        }
    }

    #[inline]
    fn instruction(&mut self, code: &Code, &Instruction { op, detail, argument, .. }: &Instruction) {
        if op == Op::LoadInteger {
            self.bytes.extend([Op::LoadConst as u8, 0]);
            return self.literal(&i64::from(argument).into());
        }
        self.bytes.extend([op as u8, detail]);
        let argument = argument as usize;
        match op.operand() {
            Operand::Name => self.text(self.decoded.program.symbols[code.names[argument]].as_bytes()),
            Operand::Constant => self.bytes.extend_from_slice(&self.values[code.constants[argument]]),
            Operand::Variable | Operand::Number => self.number(argument),
        }
    }

    fn sequence(&mut self, tag: Tag, items: &[ValueId]) {
        self.tag(tag);
        self.number(items.len());
        items.iter().for_each(|&item| self.bytes.extend_from_slice(&self.values[item]));
    }

    /// Takes what has been written.
    fn shorten(&mut self) -> Short {
        let mut short = Short::new();
        if self.bytes.len() <= MAX_INLINE_CONSTANT_LEN {
            short.extend_from_slice(&self.bytes);
        } else {
            short.push(Tag::Digest as u8);
            short.extend_from_slice(blake3::hash(&self.bytes).as_bytes());
        }
        self.bytes.clear();
        short
    }

    fn field(&mut self, tag: Tag, content: &[u8]) {
        self.tag(tag);
        self.text(content);
    }

    fn tag(&mut self, tag: Tag) {
        self.bytes.push(tag as u8);
    }

    #[inline]
    fn text(&mut self, text: &[u8]) {
        self.number(text.len());
        self.bytes.extend_from_slice(text);
    }

    #[inline]
    fn number(&mut self, mut number: usize) {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }
}
