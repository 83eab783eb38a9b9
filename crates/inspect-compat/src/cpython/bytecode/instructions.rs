//! Decodes `co_code` and `co_linetable` together. Malformed bytes give nonsense, never a panic.

use super::opcodes::Op;

/// Where an instruction's expression is: lines from 1, UTF-8 byte columns from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span {
    pub start: (u32, u32),
    pub end: (u32, u32),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction {
    pub op: Op,
    /// For an instruction that names something, the index of the name, without flag bits.
    pub argument: usize,
    /// In code units, from the first `EXTENDED_ARG`.
    pub offset: usize,
    /// Where the next instruction starts.
    pub next: usize,
    pub line: u32,
    /// `None` if it is empty or has no columns.
    pub span: Option<Span>,
}

impl Instruction {
    pub fn jump_target(&self) -> Option<usize> {
        match self.op {
            Op::JumpForward => self.next.checked_add(self.argument),
            Op::JumpBackward => self.next.checked_sub(self.argument),
            _ => None,
        }
    }
}

/// A reader of the format in CPython's `InternalDocs/code_objects.md`.
struct Locations<'a> {
    bytes: std::slice::Iter<'a, u8>,
    /// The code unit at which the current entry ends.
    end: usize,
    line: u32,
    span: Option<Span>,
}

impl Locations<'_> {
    #[inline]
    fn byte(&mut self) -> u32 {
        self.bytes.next().map_or(0, |&byte| byte.into())
    }

    fn varint(&mut self) -> u32 {
        let mut value = 0;
        for shift in (0..32).step_by(6) {
            let byte = self.byte();
            value |= (byte & 63) << shift;
            if byte & 64 == 0 {
                break;
            }
        }
        value
    }

    fn move_line(&mut self) {
        let delta = self.varint();
        let step = if delta & 1 == 0 { u32::wrapping_add } else { u32::wrapping_sub };
        self.line = step(self.line, delta >> 1);
    }

    #[inline]
    fn advance_to(&mut self, unit: usize) {
        while self.end <= unit {
            let Some(&first) = self.bytes.next() else {
                (self.end, self.span) = (usize::MAX, None);
                return;
            };
            self.end += usize::from(first & 7) + 1;
            let extent = match u32::from(first >> 3 & 15) {
                form @ 0..=9 => {
                    let byte = self.byte();
                    let column = form * 8 + (byte >> 4 & 7);
                    Some((0, column, column + (byte & 15)))
                }
                form @ 10..=12 => {
                    self.line = self.line.wrapping_add(form - 10);
                    Some((0, self.byte(), self.byte()))
                }
                13 => {
                    self.move_line();
                    None
                }
                14 => {
                    self.move_line();
                    let (lines, start, end) = (self.varint(), self.varint(), self.varint());
                    (start > 0 && end > 0).then(|| (lines, start - 1, end - 1))
                }
                _ => None,
            };
            self.span = extent
                .map(|(lines, start, end)| Span {
                    start: (self.line, start),
                    end: (self.line.wrapping_add(lines), end),
                })
                .filter(|span| span.start < span.end);
        }
    }
}

pub(crate) struct Instructions<'a> {
    units: &'a [[u8; 2]],
    at: usize,
    ops: &'static [Op; 256],
    locations: Locations<'a>,
}

impl<'a> Instructions<'a> {
    pub(super) fn new(code: &'a [u8], line_table: &'a [u8], line: u32, ops: &'static [Op; 256]) -> Self {
        let locations = Locations { bytes: line_table.iter(), end: 0, line, span: None };
        Self { units: code.as_chunks().0, at: 0, ops, locations }
    }
}

impl Iterator for Instructions<'_> {
    type Item = Instruction;

    #[inline]
    fn next(&mut self) -> Option<Instruction> {
        let offset = self.at;
        let (mut op, mut argument) = (Op::ExtendedArg, 0_usize);
        while op == Op::ExtendedArg {
            let [opcode, byte] = *self.units.get(self.at)?;
            (op, argument) = (self.ops[usize::from(opcode)], argument << 8 | usize::from(byte));
            self.at += 1;
        }
        self.locations.advance_to(self.at - 1);
        while self.units.get(self.at).is_some_and(|unit| self.ops[usize::from(unit[0])] == Op::Cache) {
            self.at += 1;
        }
        let (op, argument) = match op {
            Op::LoadGlobal => (op, argument >> 1),
            Op::LoadAttr if cfg!(Py_3_12) => {
                (if argument & 1 == 0 { op } else { Op::LoadMethod }, argument >> 1)
            }
            Op::ImportName if cfg!(Py_3_15) => (op, argument >> 2),
            _ => (op, argument),
        };
        let Locations { line, span, .. } = self.locations;
        Some(Instruction { op, argument, offset, next: self.at, line, span })
    }
}
