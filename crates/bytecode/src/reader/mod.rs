//! The reads of a program, by abstract interpretation.
//!
//! The reader runs each block once, on a stack of [`StackValue`]s that say where a value came from. What it sees goes
//! to `activity` as *accesses*, just as a walk over the source would give them. Aliases, stores and the order of
//! reads are worked out there, for both.
//!
//! ```python
//! c = cfg          # LOAD_GLOBAL pushes the read `cfg`; STORE_FAST makes `c` an alias of it
//! c.table[KEY]     # LOAD_FAST, LOAD_ATTR, LOAD_GLOBAL and the subscript each push a longer read
//! (a or b).n       # two reads meet in one entry, so both *escape*: they count whole
//! ```
//!
//! A *site* is where a nested function is made. Its code is read after the code around it, with no recursion.

mod calls;
mod findings;
mod imports;
mod instructions;
mod run;
mod stack;
mod variables;

use std::collections::VecDeque;

use ahash::AHashMap;
use livescope_activity::builder::{BlockId, Mode, ReadsBuilder, SlotId};
use livescope_activity::{Reads, ScopeId, ScopeKind};
use livescope_syntax::Symbol;
use smallvec::SmallVec;

use self::findings::Findings;
use self::run::Run;
#[cfg(doc)]
use self::stack::StackValue;
use crate::{Code, CodeId, Decoded, Details, Value};

/// A work limit. Compiled code takes a few steps for each instruction, but shared nested code or a huge stack could
/// take far more.
const STEPS_PER_INSTRUCTION: usize = 64;
const SPARE_STEPS: usize = 1 << 20;

/// What the reads will be used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// For a cache key. The reads are in the order of the canonical form, and do not depend on positions. Deleting
    /// a global or closure variable is also a read, since it fails if the name is absent.
    Key,
    /// For display. The reads are in source order, and code that the compiler repeats is listed once.
    Listing,
}

/// The code is not what a compiler makes, or uses an opcode that is not known.
struct NotUnderstood;

type Understood<T = ()> = Result<T, NotUnderstood>;

type Closure = SmallVec<[SlotId; 2]>;

/// One code that is waiting to be read.
struct Nested {
    code: CodeId,
    closure: Closure,
    /// Whether it is called where it is made, as a class body or a comprehension is.
    runs_at_once: bool,
    parent: ScopeId,
    /// The members of the nearest class around it, as an index into [`Reader::classes`].
    class: Option<usize>,
    /// The blocks before and after each site that makes it.
    sites: SmallVec<[(BlockId, BlockId); 1]>,
}

/// What all the codes of a program share while they are read.
struct Reader<'a> {
    decoded: &'a Decoded<'a>,
    purpose: Purpose,
    builder: ReadsBuilder,
    findings: Findings,
    waiting: VecDeque<Nested>,
    classes: Vec<AHashMap<Symbol, SlotId>>,
    steps_left: usize,
}

impl Decoded<'_> {
    /// What the outermost code and all that is nested in it read.
    pub fn read(&self, purpose: Purpose) -> (Reads, Details) {
        let mut reader = Reader::new(self, purpose);
        let is_understood = reader.read_all().is_ok();
        if !is_understood {
            reader = Reader::new(self, purpose);
            reader.assume_the_worst();
        }
        let built = reader.builder.finish(purpose == Purpose::Listing);
        let values = self.program.values.values();
        let details = Details {
            is_understood,
            has_foreign_constants: values.iter().any(|value| matches!(value, Value::Foreign(_))),
            ..reader.findings.into_details(&built)
        };
        (built.reads, details)
    }
}

impl<'a> Reader<'a> {
    fn new(decoded: &'a Decoded<'a>, purpose: Purpose) -> Self {
        let size: usize = decoded.blocks.values().iter().flatten().map(|code| code.instructions.len()).sum();
        Self {
            decoded,
            purpose,
            builder: ReadsBuilder::new(decoded.program.symbols.clone(), size * 2 / 3),
            findings: Findings::default(),
            waiting: VecDeque::new(),
            classes: Vec::new(),
            steps_left: SPARE_STEPS + size * STEPS_PER_INSTRUCTION,
        }
    }

    fn read_all(&mut self) -> Understood {
        let program = self.decoded.program;
        let holds_code = |value: &Value| match value {
            Value::Tuple(parts) | Value::FrozenSet(parts) | Value::Slice(parts) => {
                parts.iter().any(|&part| matches!(program.values[part], Value::Code(_)))
            }
            _ => false,
        };
        if program.has_escaped_names || program.values.values().iter().any(holds_code) {
            return Err(NotUnderstood);
        }
        let Some((id, code)) = program.codes.iter().next_back() else { return Ok(()) };
        let scope = self.builder.open_scope(ScopeKind::Function, None, true);
        let closure = self.outer_closure(code);
        Run::new(self, id, scope, &closure, None)?.finish()?;
        while let Some(nested) = self.waiting.pop_front() {
            self.read_nested(&nested)?;
        }
        Ok(())
    }

    fn outer_closure(&mut self, code: &Code) -> Closure {
        code.free_variables().iter().map(|&name| self.builder.free_variable(name)).collect()
    }

    fn read_nested(&mut self, nested: &Nested) -> Understood {
        let is_class = self.decoded.program.codes[nested.code].has_namespace();
        let kind = if is_class { ScopeKind::Class } else { ScopeKind::Function };
        let scope = self.builder.open_scope(kind, Some(nested.parent), !nested.runs_at_once);
        let blocks = Run::new(self, nested.code, scope, &nested.closure, Some(nested.class))?.finish()?;
        // The nested code may return, raise or run later, so any of its stores may have happened after a site.
        let end = self.builder.start_block(scope);
        blocks.iter().for_each(|&(_, last)| self.builder.add_edge(last, end));
        for &(before, after) in &nested.sites {
            self.builder.add_edge(end, after);
            if nested.runs_at_once {
                self.builder.add_edge(before, blocks[0].0);
            }
        }
        Ok(())
    }

    /// The fallback for code that is not understood: any name may be a global, and any outer variable may be read
    /// and stored to.
    fn assume_the_worst(&mut self) {
        let codes = self.decoded.program.codes.values();
        let Some(outermost) = codes.last() else { return };
        let scope = self.builder.open_scope(ScopeKind::Function, None, true);
        self.builder.start_block(scope);
        let mut slots = self.outer_closure(outermost);
        let parameters = outermost.variables.iter().take(outermost.parameter_count());
        slots.extend(parameters.map(|&name| self.builder.local_variable(scope, name, true)));
        slots.extend(codes.iter().flat_map(|code| &code.names).map(|&name| self.builder.global(name)));
        let start = livescope_syntax::Position { line: outermost.first_line, column: 0 };
        for slot in slots {
            self.builder.write_variable(slot, Mode::Store, None);
            self.builder.read_variable(slot, start..start);
        }
    }

    fn spend(&mut self, steps: usize) -> Understood {
        self.steps_left = self.steps_left.checked_sub(steps).ok_or(NotUnderstood)?;
        Ok(())
    }
}
