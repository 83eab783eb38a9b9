//! `co_linetable`, in the format of CPython's `InternalDocs/code_objects.md`. Invalid bytes give wrong positions,
//! never a panic.

use livescope_syntax::Position;

use crate::Code;

/// The text that an instruction was compiled from. It is empty, at column 0, if the code has no columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    /// Where it starts.
    pub start: Position,
    /// Just after its end.
    pub end: Position,
}

pub(crate) struct Locations<'a> {
    bytes: std::slice::Iter<'a, u8>,
    /// The code unit at which the current entry ends.
    end: usize,
    line: u32,
    span: Span,
}

impl<'a> Locations<'a> {
    pub fn of(code: &'a Code) -> Self {
        Self { bytes: code.line_table.iter(), end: 0, line: code.first_line, span: Span::default() }
    }

    /// The span of a code unit. Units must be asked for in order.
    #[inline(always)]
    pub fn at(&mut self, unit: usize) -> Span {
        while self.end <= unit {
            let (lines, start, end) = self.next_entry().unwrap_or_default();
            self.span = Span {
                start: Position { line: self.line, column: start },
                end: Position { line: self.line.wrapping_add(lines), column: end },
            };
        }
        self.span
    }

    /// How many lines the entry goes on for, and its columns, if it has any.
    #[inline]
    fn next_entry(&mut self) -> Option<(u32, u32, u32)> {
        let Some(&first) = self.bytes.next() else {
            self.end = usize::MAX;
            return None;
        };
        self.end += usize::from(first & 7) + 1;
        match u32::from(first >> 3 & 15) {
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
                Some((lines, start.checked_sub(1)?, end.checked_sub(1)?))
            }
            _ => None,
        }
    }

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
}
