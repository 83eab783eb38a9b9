//! From the bytes of one code object to a list of steps.
//!
//! A *unit* is two bytes of `co_code`. A *step* is an instruction with the steps that may run after it. An opcode
//! that does two things, such as `LOAD_FAST_LOAD_FAST`, becomes two steps.

use crate::locations::Locations;
use crate::opcodes::{Form, Op};
use crate::{Code, InstructionSet, Span};

/// `NB_SUBSCR`: from 3.14, `a[b]` is a `BINARY_OP`.
const SUBSCRIPT: u32 = 26;

/// The index of a step that does not exist.
pub(crate) const NOWHERE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction {
    pub op: Op,
    /// The opcode of an [`Op::Plain`] or [`Op::Leave`]; the flags of an import or of `super()`.
    pub detail: u8,
    /// An index into the code's names, variables or constants is known to be in range.
    pub argument: u32,
    /// Which opcode of the code it comes from, as an index into its spans.
    pub ordinal: u32,
    /// It is the second step of its opcode, so the span is that of the first.
    pub is_second: bool,
}

/// Where an exception goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Handler {
    pub target: u32,
    /// How much of the stack is kept.
    pub depth: u32,
    /// Whether the offset of the instruction is pushed below the exception.
    pub pushes_offset: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub instruction: Instruction,
    pub next: Option<u32>,
    /// The other successor of a test, a loop or a `SEND`.
    pub target: Option<u32>,
    pub handler: Option<Handler>,
}

/// What the argument of an instruction is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operand {
    Name,
    Variable,
    Constant,
    Number,
}

impl Op {
    pub fn operand(self) -> Operand {
        use Op::*;

        match self {
            LoadGlobal | StoreGlobal | DeleteGlobal | LoadName | StoreName | DeleteName
            | LoadMemberOrGlobal | LoadAttr | StoreAttr | DeleteAttr | LoadSuperAttr | ImportName
            | ImportFrom => Operand::Name,
            LoadFast | StoreFast | DeleteFast | LoadDeref | StoreDeref | DeleteDeref | LoadClassDeref
            | LoadMemberOrDeref | LoadClosure | SaveVariable => Operand::Variable,
            LoadConst | KeywordNames => Operand::Constant,
            _ => Operand::Number,
        }
    }
}

/// An opcode with its `EXTENDED_ARG`s and inline caches.
pub(crate) struct Raw {
    pub opcode: u8,
    argument: u32,
    /// The units at which it starts, at which its opcode is, and at which the next one starts.
    start: usize,
    pub unit: usize,
    end: usize,
}

pub(crate) fn raw_instructions<'a>(
    code: &'a Code,
    set: &'a InstructionSet,
) -> impl Iterator<Item = Raw> + 'a {
    let (units, mut at) = (code.bytes.as_chunks::<2>().0, 0);
    std::iter::from_fn(move || {
        let (start, mut argument) = (at, 0_u32);
        loop {
            let (&[opcode, byte], unit) = (units.get(at)?, at);
            let meaning = set.meaning(opcode);
            argument = argument << 8 | u32::from(byte);
            at += 1 + usize::from(meaning.caches);
            if meaning.form != Form::ExtendedArg {
                return Some(Raw { opcode, argument, start, unit, end: at });
            }
        }
    })
}

/// The steps of `code`, with the entry first, and the span of each opcode. `None` if its exception table is malformed.
pub(crate) fn decode(code: &Code, set: &InstructionSet) -> Option<(Vec<Step>, Vec<Span>)> {
    let unit_count = code.bytes.len() / 2;
    let mut decoder =
        Decoder { code, set, steps: Vec::with_capacity(unit_count / 2 + 4), jumps: Vec::new(), ordinal: 0 };
    let mut step_at = vec![NOWHERE; unit_count];
    let mut locations = Locations::of(code);
    let mut spans = Vec::with_capacity(unit_count / 2 + 4);
    let mut ranges = &guarded_ranges(&code.exception_table)?[..];
    for raw in raw_instructions(code, set) {
        let first = decoder.steps.len();
        (step_at[raw.start], decoder.ordinal) = (first as u32, spans.len() as u32);
        spans.push(locations.at(raw.unit));
        decoder.add(&raw);
        while ranges.first().is_some_and(|(units, _)| units.end <= raw.unit) {
            ranges = &ranges[1..];
        }
        if let Some((_, handler)) = ranges.first().filter(|(units, _)| units.contains(&raw.unit)) {
            decoder.steps[first..].iter_mut().for_each(|step| step.handler = Some(*handler));
        }
    }
    let Decoder { mut steps, jumps, .. } = decoder;
    let step_at = |unit: usize| step_at.get(unit).copied().unwrap_or(NOWHERE);
    for Jump { step, unit, is_next } in jumps {
        let step = &mut steps[step];
        step.target = Some(step_at(unit));
        if is_next {
            std::mem::swap(&mut step.next, &mut step.target);
        }
    }
    for handler in steps.iter_mut().filter_map(|step| step.handler.as_mut()) {
        handler.target = step_at(handler.target as usize);
    }
    Some((steps, spans))
}

/// The entries of `co_exceptiontable`, whose targets are units. They must be sorted and must not overlap.
fn guarded_ranges(table: &[u8]) -> Option<Vec<(std::ops::Range<usize>, Handler)>> {
    let (mut ranges, mut bytes, mut end) = (Vec::new(), table.iter(), 0);
    while bytes.len() > 0 {
        let mut is_first = true;
        let mut number = || {
            let mut value = 0_u32;
            loop {
                // The interpreter searches for the top bit, which marks the start of an entry.
                let byte = bytes.next().filter(|&byte| (byte & 128 != 0) == std::mem::take(&mut is_first))?;
                value = value.checked_mul(64)? | u32::from(byte & 63);
                if byte & 64 == 0 {
                    return Some(value);
                }
            }
        };
        let (start, length, target, stack) = (number()?, number()?, number()?, number()?);
        if start < end {
            return None;
        }
        end = start.checked_add(length)?;
        let handler = Handler { target, depth: stack >> 1, pushes_offset: stack & 1 == 1 };
        ranges.push((start as usize..end as usize, handler));
    }
    Some(ranges)
}

/// A jump whose target has yet to be turned from a unit into a step.
struct Jump {
    step: usize,
    unit: usize,
    /// Whether the jump is the step's `next`, so that the following instruction is its `target`.
    is_next: bool,
}

struct Decoder<'a> {
    code: &'a Code,
    set: &'a InstructionSet,
    steps: Vec<Step>,
    jumps: Vec<Jump>,
    ordinal: u32,
}

impl Decoder<'_> {
    fn add(&mut self, raw: &Raw) {
        let (argument, minor) = (raw.argument, self.set.minor_version);
        let null = if minor >= 13 { Op::PushNull } else { Op::NullBelow };
        match self.set.meaning(raw.opcode).form {
            Form::ExtendedArg | Form::Resume | Form::One(Op::Skip) => self.push(Op::Skip, 0, 0),
            Form::Pair(first, second) => {
                self.push(first, 0, argument >> 4);
                self.push(second, 0, argument & 15);
                self.last().instruction.is_second = true;
            }
            Form::Callable(op) => {
                self.push(op, 0, argument >> 1);
                if argument & 1 == 1 {
                    self.push(null, 0, 0);
                }
            }
            Form::Method => {
                self.push(Op::LoadAttr, 0, argument);
                self.push(null, 0, 0);
            }
            Form::ReturnConst => {
                self.push(Op::LoadConst, 0, argument);
                self.push(Op::Leave, self.set.return_value, 0);
            }
            Form::WithoutArgument => self.push(Op::Plain, raw.opcode, 0),
            Form::Test(op, jumps_if_so) => self.jump(op, raw, jumps_if_so),
            Form::TestOrPop(jumps_if_so) => {
                self.push(Op::Copy, 0, 1);
                self.jump(Op::Unless, raw, jumps_if_so);
                self.last().instruction.is_second = true;
                self.push(Op::Pop, 0, 0);
            }
            Form::One(Op::Jump) => self.jump(Op::Jump, raw, true),
            Form::One(op @ (Op::ForIter | Op::Send)) => self.jump(op, raw, false),
            Form::One(op @ (Op::Plain | Op::Leave)) => self.push(op, raw.opcode, argument),
            Form::One(op @ (Op::LoadSuperAttr | Op::ImportName)) if op != Op::ImportName || minor >= 15 => {
                self.push(op, argument as u8 & 3, argument >> 2);
            }
            Form::One(Op::Operator) if minor >= 14 && argument == SUBSCRIPT => self.push(Op::LoadItem, 0, 0),
            Form::One(op) => self.push(op, 0, argument),
        }
    }

    fn jump(&mut self, op: Op, raw: &Raw, is_next: bool) {
        let distance = raw.argument as usize;
        let unit = match self.set.meaning(raw.opcode).jumps_backward {
            true => raw.end.checked_sub(distance),
            false => raw.end.checked_add(distance),
        };
        let unit = unit.unwrap_or(usize::MAX);
        // From 3.12 a loop that ends skips the opcode at its target, which is right only for `END_FOR`.
        let opcode = self.code.bytes.get(unit.saturating_mul(2)).copied();
        if op == Op::ForIter && self.set.end_for.is_some() && opcode != self.set.end_for {
            return self.push(Op::Invalid, 0, 0);
        }
        self.jumps.push(Jump { step: self.steps.len(), unit, is_next });
        self.push(op, 0, 0);
    }

    #[inline]
    fn push(&mut self, op: Op, detail: u8, argument: u32) {
        let count = match op.operand() {
            Operand::Name => self.code.names.len(),
            Operand::Variable => self.code.variables.len(),
            Operand::Constant => self.code.constants.len(),
            Operand::Number => usize::MAX,
        };
        let op = if (argument as usize) < count { op } else { Op::Invalid };
        self.steps.push(Step {
            instruction: Instruction { op, detail, argument, ordinal: self.ordinal, is_second: false },
            next: (!matches!(op, Op::Leave | Op::Jump)).then_some(self.steps.len() as u32 + 1),
            target: None,
            handler: None,
        });
    }

    fn last(&mut self) -> &mut Step {
        self.steps.last_mut().expect("a step has just been added")
    }
}
