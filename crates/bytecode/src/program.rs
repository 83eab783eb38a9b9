//! A code object and all that is nested in it, as plain data.

use livescope_anno::{Table, define_id};
use livescope_syntax::{Constant, Symbol, Symbols};

define_id! {
    /// A [`Code`] of a [`Program`].
    pub struct CodeId;
}

define_id! {
    /// A [`Value`] of a [`Program`].
    pub struct ValueId;
}

/// A code object and all that is nested in it. Each part comes before its container, so the last code is the
/// outermost. The bytecode may be invalid, but every id must belong to this program.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Program {
    /// The names that the codes use.
    pub symbols: Symbols,
    /// Every code object.
    pub codes: Table<CodeId, Code>,
    /// Every constant, and every part of one.
    pub values: Table<ValueId, Value>,
    /// Whether some name has a lone surrogate, so that `symbols` has only its `repr`.
    pub has_escaped_names: bool,
}

/// The fields of one code object.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Code {
    /// `co_name`
    pub name: Option<Symbol>,
    /// `co_flags`
    pub flags: u32,
    /// `co_argcount`, `co_posonlyargcount` and `co_kwonlyargcount`
    pub argument_counts: [u32; 3],
    /// `co_code`
    pub bytes: Vec<u8>,
    /// `co_exceptiontable`
    pub exception_table: Vec<u8>,
    /// `co_linetable`
    pub line_table: Vec<u8>,
    /// `co_firstlineno`
    pub first_line: u32,
    /// `co_consts`
    pub constants: Vec<ValueId>,
    /// `co_names`
    pub names: Vec<Symbol>,
    /// The name of each slot of a frame: `co_varnames`, the rest of `co_cellvars`, then `co_freevars`.
    pub variables: Vec<Symbol>,
    /// The slots that `co_cellvars` names.
    pub cells: Vec<usize>,
    /// How many of the last slots are free variables.
    pub free_count: usize,
}

/// A constant.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    /// A number, a string or the like.
    Literal(Constant),
    /// A tuple.
    Tuple(Vec<ValueId>),
    /// A frozen set, in any order.
    FrozenSet(Vec<ValueId>),
    /// A slice's start, stop and step.
    Slice(Vec<ValueId>),
    /// Nested code.
    Code(CodeId),
    /// An object that no compiler makes, which a tool has put there. They are numbered from 0.
    Foreign(usize),
}

/// The bits of `co_flags`, from CPython's `code.h`.
pub(crate) mod flags {
    pub const OPTIMIZED: u32 = 0x1;
    pub const VARARGS_AND_VARKEYWORDS: u32 = 0x4 | 0x8;
    /// `CO_GENERATOR`, `CO_COROUTINE` and `CO_ASYNC_GENERATOR`.
    pub const RESUMABLE: u32 = 0x20 | 0x80 | 0x200;
    /// `CO_NESTED`, `CO_NOFREE`, `CO_NO_MONITORING_EVENTS`, `CO_HAS_DOCSTRING` and `CO_METHOD`.
    pub const WITHOUT_EFFECT: u32 = 0x10 | 0x40 | 0x200_0000 | 0x400_0000 | 0x800_0000;
}

impl Code {
    /// The names in `co_freevars`.
    pub fn free_variables(&self) -> &[Symbol] {
        &self.variables[self.variables.len().saturating_sub(self.free_count)..]
    }

    pub(crate) fn parameter_count(&self) -> usize {
        let [positional, _, keyword_only] = self.argument_counts.map(|count| count as usize);
        positional + keyword_only + (self.flags & flags::VARARGS_AND_VARKEYWORDS).count_ones() as usize
    }

    pub(crate) fn is_resumable(&self) -> bool {
        self.flags & flags::RESUMABLE != 0
    }

    /// Whether it keeps its names in a mapping, as a class body or a module does.
    pub(crate) fn has_namespace(&self) -> bool {
        self.flags & flags::OPTIMIZED == 0
    }
}

impl Program {
    /// The nested code at `index` of the constants of `code`.
    pub(crate) fn nested_code(&self, code: &Code, index: usize) -> Option<CodeId> {
        match self.values[*code.constants.get(index)?] {
            Value::Code(nested) => Some(nested),
            _ => None,
        }
    }
}
