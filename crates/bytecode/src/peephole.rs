//! Normalises instruction sequences that the compiler writes in several ways.
//!
//! | the compiler's choice | depends on |
//! | --- | --- |
//! | `m.f()` as a method call, or as an attribute and a plain call | whether the same file imports `m` |
//! | `SWAP` and stores, or the stores in another order | whether they are on one line |
//! | two stores to one variable, or a pop and a store | the same |
//! | a class's docstring, qualified name and first line | its words and its place |

use livescope_syntax::Symbol;

use crate::decode::{Instruction, Step};
use crate::opcodes::Op;
use crate::{Code, InstructionSet, Program};

/// The metadata that a class body stores before its own statements. It may differ between two copies of one class.
const CLASS_METADATA: [&str; 3] = ["__qualname__", "__firstlineno__", "__doc__"];

/// The longest run of stores or nulls that is reordered.
const MAX_REORDERED_LEN: usize = 8;

pub(crate) struct Rewriter<'a> {
    program: &'a Program,
    code: &'a Code,
    minor_version: u8,
    /// The metadata names that the class body has yet to store, and never reads.
    metadata: Vec<Symbol>,
}

impl<'a> Rewriter<'a> {
    pub fn new(program: &'a Program, code: &'a Code, set: &InstructionSet, steps: &[Step]) -> Self {
        let mut metadata = Vec::new();
        if code.has_namespace() {
            metadata.extend(CLASS_METADATA.iter().filter_map(|name| program.symbols.find(name)));
            for Step { instruction, .. } in steps {
                if matches!(instruction.op, Op::LoadName | Op::DeleteName) {
                    metadata.retain(|&note| note != code.names[instruction.argument as usize]);
                }
            }
        }
        Self { program, code, minor_version: set.minor_version, metadata }
    }

    /// Appends `new` to the block that starts at `all[first]`.
    #[inline]
    pub fn push(&mut self, all: &mut Vec<Instruction>, first: usize, new: Instruction) {
        all.push(new);
        let block = &mut all[first..];
        let is_metadata =
            new.op == Op::StoreName && first == 0 && !self.metadata.is_empty() && self.is_metadata(block);
        match (new.op, &mut *block) {
            (Op::LoadAttr | Op::LoadMemberOrGlobal | Op::LoadMemberOrDeref, block) => {
                move_before_nulls(block, Op::NullBelow);
            }
            (op, block) if self.minor_version < 13 && is_load(op) => move_before_nulls(block, Op::PushNull),
            (Op::StoreFast | Op::Pop, _) => {
                if let [.., before, _] = block
                    && (before.op, new.op, before.argument) == (Op::StoreFast, Op::StoreFast, new.argument)
                {
                    (before.op, before.argument) = (Op::Pop, 0);
                }
                while let Some(swap) = reorder_after_swap(&mut all[first..]) {
                    all.remove(first + swap);
                }
            }
            (Op::LoadConst, [before @ .., tuple, _]) if tuple.op == Op::BuildTuple => {
                self.mark_closure(before, tuple.argument as usize, new);
            }
            _ if is_metadata => all.truncate(all.len() - 2),
            _ => {}
        }
    }

    /// From 3.13 the cells of a closure are loaded like plain variables.
    fn mark_closure(&self, before: &mut [Instruction], count: usize, load_code: Instruction) {
        let nested = self.program.nested_code(self.code, load_code.argument as usize);
        if self.minor_version >= 13 && nested.is_some_and(|it| self.program.codes[it].free_count == count) {
            let loads = before.iter_mut().rev().take(count).take_while(|load| load.op == Op::LoadFast);
            loads.for_each(|load| load.op = Op::LoadClosure);
        }
    }

    /// Whether the last instruction of `all` stores class metadata. The first store that the user wrote ends the
    /// metadata.
    fn is_metadata(&mut self, all: &[Instruction]) -> bool {
        let [.., load, store] = all else { return false };
        let name = self.code.names[store.argument as usize];
        if matches!(load.op, Op::LoadConst | Op::LoadInteger | Op::LoadCommon)
            && self.metadata.contains(&name)
        {
            self.metadata.retain(|&note| note != name);
            return true;
        }
        if !matches!(&self.program.symbols[name], "__module__" | "__type_params__") {
            self.metadata.clear();
        }
        false
    }
}

/// Before 3.13 a call's null is pushed before the callee. Move it as late as possible, to match a method call.
fn move_before_nulls(block: &mut [Instruction], null: Op) {
    let count = block.iter().rev().skip(1).take(MAX_REORDERED_LEN).take_while(|it| it.op == null).count();
    let (first, last) = (block.len() - 1 - count, block.len() - 1);
    block.swap(first, last);
    block[first + 1..].iter_mut().for_each(|null| null.op = Op::NullBelow);
}

fn is_load(op: Op) -> bool {
    matches!(
        op,
        Op::LoadGlobal | Op::LoadName | Op::LoadFast | Op::LoadDeref | Op::LoadClassDeref | Op::LoadLocals
    )
}

/// If the block ends with `SWAP n` and `n` stores or pops, exchanges two of those instead. Gives the swap's index.
fn reorder_after_swap(block: &mut [Instruction]) -> Option<usize> {
    let is_taker = |instruction: &&Instruction| matches!(instruction.op, Op::StoreFast | Op::Pop);
    let count = block.iter().rev().take(MAX_REORDERED_LEN).take_while(is_taker).count();
    let swap = block.len().checked_sub(count + 1)?;
    let depth = block[swap].argument as usize;
    if block[swap].op != Op::Swap || !(2..=count).contains(&depth) {
        return None;
    }
    let takers = &mut block[swap + 1..=swap + depth];
    let stores_to = |one: &Instruction| {
        takers
            .iter()
            .filter(|it| (it.op, one.op, it.argument) == (Op::StoreFast, it.op, one.argument))
            .count()
    };
    (stores_to(&takers[0]) <= 1 && stores_to(&takers[depth - 1]) <= 1).then(|| {
        takers.swap(0, depth - 1);
        swap
    })
}
