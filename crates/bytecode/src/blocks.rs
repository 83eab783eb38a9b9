//! The control flow graph of one code object, in a form that does not depend on layout.
//!
//! A *block* is a run of instructions with one entry and one exception handler. No-ops and unconditional jumps are
//! skipped, a test always leads first to its true branch, and unreachable code is left out. So these two give the
//! same blocks, wherever the compiler has put the branches:
//!
//! ```python
//! if x: f()        if (x
//!                     ):
//!                      f()
//! ```
//!
//! Blocks are numbered in reverse postorder: each comes after all its predecessors, except along the back edges of
//! loops. That is close to the order of the source.

use std::ops::Range;

use crate::decode::{Handler, Instruction, NOWHERE, Step, decode};
use crate::opcodes::Op;
use crate::{Code, InstructionSet, Program, Span, jumps, peephole};

/// `next`, `target` and the handler's target are indices of blocks.
#[derive(Debug)]
pub(crate) struct Block {
    pub instructions: Range<usize>,
    pub next: Option<u32>,
    pub target: Option<u32>,
    pub handler: Option<Handler>,
}

impl Block {
    pub fn successors(&self) -> impl Iterator<Item = u32> + use<> {
        [self.next, self.target, self.handler.map(|handler| handler.target)].into_iter().flatten()
    }
}

#[derive(Debug)]
pub(crate) struct Blocks {
    pub blocks: Vec<Block>,
    pub instructions: Vec<Instruction>,
    pub spans: Vec<Span>,
}

impl Blocks {
    /// `None` if execution could reach an unknown opcode or malformed code.
    pub fn of(program: &Program, code: &Code, set: &InstructionSet) -> Option<Self> {
        let (mut steps, spans) = decode(code, set)?;
        let entry = jumps::thread_jumps(&mut steps);
        if set.minor_version == 11 {
            jumps::shorten_repeated_tests(&mut steps);
        } else {
            jumps::copy_shared_exit_blocks(&mut steps);
        }
        let (mut starts, is_start) = reverse_postorder(&steps, entry)?;
        starts.retain(|&step| is_start[step as usize]);
        let mut block_at = vec![NOWHERE; steps.len()];
        starts.iter().zip(0..).for_each(|(&step, number)| block_at[step as usize] = number);

        let (mut blocks, mut instructions) =
            (Vec::with_capacity(starts.len()), Vec::with_capacity(steps.len()));
        let mut rewriter = peephole::Rewriter::new(program, code, set, &steps);
        let block_of = |step: u32| block_at[step as usize];
        for start in starts {
            let (first, mut step) = (instructions.len(), &steps[start as usize]);
            loop {
                rewriter.push(&mut instructions, first, step.instruction);
                let Some(next) = step.next.filter(|&next| !is_start[next as usize]) else { break };
                step = &steps[next as usize];
            }
            blocks.push(Block {
                instructions: first..instructions.len(),
                next: step.next.map(block_of),
                target: step.target.map(block_of),
                handler: step.handler.map(|handler| Handler { target: block_of(handler.target), ..handler }),
            });
        }
        Some(Self { blocks, instructions, spans })
    }
}

/// The steps that can be reached, and which of them start a block.
fn reverse_postorder(steps: &[Step], entry: u32) -> Option<(Vec<u32>, Vec<bool>)> {
    const NEXT: u32 = 2;
    let mut is_start = vec![false; steps.len()];
    let mut is_seen = vec![false; steps.len()];
    let mut order = Vec::with_capacity(steps.len());
    // The steps on the way to `at`, each with the first of its edges that has not been taken.
    let mut path = Vec::with_capacity(steps.len());
    (*is_start.get_mut(entry as usize)?, is_seen[entry as usize]) = (true, true);
    let (mut at, mut first_edge) = (entry, 0);
    loop {
        let step = &steps[at as usize];
        if step.instruction.op == Op::Invalid {
            return None;
        }
        // What is visited first comes last in the order.
        let (edge, to) = match (first_edge, &step.handler, step.target, step.next) {
            (0, Some(handler), ..) => (0, handler.target),
            (..NEXT, _, Some(target), _) => (1, target),
            (..=NEXT, .., Some(next)) => (NEXT, next),
            _ => {
                order.push(at);
                while let Some((finished, _)) = path.pop_if(|(_, edge)| *edge > NEXT) {
                    order.push(finished);
                }
                let Some(unfinished) = path.pop() else { break };
                (at, first_edge) = unfinished;
                continue;
            }
        };
        first_edge = edge + 1;
        let continues =
            edge == NEXT && step.target.is_none() && steps.get(to as usize)?.handler == step.handler;
        let was_seen = std::mem::replace(is_seen.get_mut(to as usize)?, true);
        is_start[to as usize] |= was_seen || !continues;
        if !was_seen {
            path.push((at, first_edge));
            (at, first_edge) = (to, 0);
        }
    }
    order.reverse();
    Some((order, is_start))
}
