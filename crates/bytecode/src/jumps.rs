//! Normalises jumps, which the compiler arranges differently depending on where lines break.

use crate::decode::{Handler, NOWHERE, Step};
use crate::opcodes::Op;

/// The compiler copies an exit block of up to four opcodes, each of which may be two steps.
const MAX_EXIT_BLOCK_LEN: usize = 8;

fn is_passed_over(step: &Step) -> bool {
    matches!(step.instruction.op, Op::Skip | Op::Jump)
}

/// Redirects every edge past no-ops and unconditional jumps, and returns the new entry step.
pub(crate) fn thread_jumps(steps: &mut [Step]) -> u32 {
    let mut is_on_path = vec![false; steps.len()];
    let mut path = Vec::new();
    // Go backwards, so that most chains of jumps are already shortened.
    for start in (0..steps.len() as u32).rev() {
        if !is_passed_over(&steps[start as usize]) {
            continue;
        }
        let mut at = start;
        while let Some(step) = steps.get(at as usize).filter(|step| is_passed_over(step)) {
            if std::mem::replace(&mut is_on_path[at as usize], true) {
                // Only a backward jump checks for interrupts, so keep the one that closes a cycle.
                at = path.iter().copied().skip_while(|&step| step != at).max().unwrap_or(at);
                steps[at as usize].instruction.op = Op::Spin;
                break;
            }
            path.push(at);
            at = step.next.unwrap_or(NOWHERE);
        }
        for step in path.drain(..) {
            (steps[step as usize].next, is_on_path[step as usize]) = (Some(at), false);
        }
    }
    let landing = |steps: &[Step], at: u32| match steps.get(at as usize) {
        Some(step) if is_passed_over(step) => step.next.unwrap_or(NOWHERE),
        _ => at,
    };
    for index in 0..steps.len() {
        if let Some(next) = steps[index].next {
            steps[index].next = Some(landing(steps, next));
        }
        if let Some(target) = steps[index].target {
            steps[index].target = Some(landing(steps, target));
        }
        if let Some(handler) = steps[index].handler {
            steps[index].handler = Some(Handler { target: landing(steps, handler.target), ..handler });
        }
    }
    landing(steps, 0)
}

/// In `a and b or c`, a false `a` would be tested again. 3.11 removes the second test only if both are on one line.
pub(crate) fn shorten_repeated_tests(steps: &mut [Step]) {
    let is = |steps: &[Step], at: Option<u32>, op: Op| {
        at.and_then(|at| steps.get(at as usize)).filter(|step| step.instruction.op == op).copied()
    };
    // A `JUMP_IF_..._OR_POP` is decoded as a copy, a test and a pop. This gives the outcome for which it keeps the
    // value, and its target.
    let kept_edge = |steps: &[Step], copy: usize| {
        is(steps, Some(copy as u32), Op::Copy)?;
        let test = is(steps, Some(copy as u32 + 1), Op::Unless).filter(|test| test.instruction.is_second)?;
        let keeps_if_true = test.target == Some(copy as u32 + 2);
        Some((keeps_if_true, if keeps_if_true { test.next } else { test.target }))
    };
    for copy in (0..steps.len()).rev() {
        let Some((is_true, Some(second))) = kept_edge(steps, copy) else { continue };
        let way = |test: &Step| if is_true { test.next } else { test.target };
        let (destination, keeps) =
            match (kept_edge(steps, second as usize), is(steps, Some(second), Op::Unless)) {
                (Some((second_is_true, edge)), _) if second_is_true == is_true => (edge, true),
                (Some(_), _) => (steps[second as usize + 2].next, false),
                (None, Some(test)) => (way(&test), false),
                (None, None) => continue,
            };
        let other = if keeps { Some(copy as u32 + 2) } else { steps[copy + 2].next };
        let test = &mut steps[copy + 1];
        (test.next, test.target) = if is_true { (destination, other) } else { (other, destination) };
        if !keeps {
            // Jumps may lead to the copy, so it becomes the test.
            steps[copy] = steps[copy + 1];
            steps[copy].instruction.is_second = false;
        }
    }
}

/// Gives each predecessor of a short exit block its own copy of that block.
///
/// From 3.12 the compiler does that too, unless a line break in `return a, b` makes the run seem longer.
pub(crate) fn copy_shared_exit_blocks(steps: &mut Vec<Step>) {
    let mut ways_in = vec![0_u8; steps.len()];
    for step in steps.iter().filter(|step| !is_passed_over(step)) {
        for to in [step.next, step.target, step.handler.map(|handler| handler.target)].into_iter().flatten() {
            if let Some(count) = ways_in.get_mut(to as usize) {
                *count = count.saturating_add(1);
            }
        }
    }
    let is_shared = |to: &u32| ways_in.get(*to as usize).is_some_and(|&count| count > 1);
    for index in 0..ways_in.len() {
        let step = steps[index];
        if !is_passed_over(&step) {
            steps[index].next =
                step.next.filter(is_shared).and_then(|to| copy_exit_block(steps, to)).or(step.next);
            steps[index].target =
                step.target.filter(is_shared).and_then(|to| copy_exit_block(steps, to)).or(step.target);
        }
    }
}

/// The start of the copy, if the steps from `first` are a short exit block.
fn copy_exit_block(steps: &mut Vec<Step>, first: u32) -> Option<u32> {
    let (start, mut next) = (steps.len(), Some(first));
    while let Some(at) = next {
        match steps.get(at as usize) {
            Some(&step) if step.target.is_none() && steps.len() - start < MAX_EXIT_BLOCK_LEN => {
                steps.push(Step { next: step.next.map(|_| steps.len() as u32 + 1), ..step });
                next = step.next;
            }
            _ => {
                steps.truncate(start);
                return None;
            }
        }
    }
    Some(start as u32)
}
