//! Limits on input, and the stack space that parsing needs.

use crate::Error;
use crate::text::nesting_bound;

/// The most levels that a tree may have. Each term of a sum and each `elif` is a level.
pub const MAX_DEPTH: usize = 2_500;

/// The longest text that is parsed.
pub const MAX_TEXT_BYTES: usize = 32 << 20;

/// The most operators and operands with no comma or line end between them.
pub const MAX_OPERATORS: usize = 200_000;

/// How often a hand-built tree may reuse its nodes. Without a limit, a few shared nodes could expand to an enormous
/// tree.
pub const MAX_REPEATED_NODES: usize = 100_000;

/// Room for the parser's own frames, or for one level of a walk and whatever that calls.
const HEADROOM: usize = 128 << 10;

/// What the parser's recursive helpers and `Drop` take for each level of a tree.
const BYTES_PER_LEVEL: usize = if cfg!(debug_assertions) { 4096 } else { 1024 };

/// Checks the text against the limits, and returns an upper bound on its tree's depth.
pub(crate) fn check_text(text: &str) -> Result<usize, Error> {
    // The depth is at most the text's length, so skip measuring if the stack has room for that many levels.
    let affordable = stacker::remaining_stack().unwrap_or(0).saturating_sub(2 * HEADROOM) / BYTES_PER_LEVEL;
    match text.len() {
        short if short <= affordable.clamp(1024, MAX_OPERATORS) => Ok(short),
        ..=MAX_TEXT_BYTES => {
            Some(nesting_bound(text)).filter(|&bound| bound <= MAX_OPERATORS).ok_or(Error::TooManyOperators)
        }
        _ => Err(Error::TooLong),
    }
}

/// Runs code that recurses `depth` levels without checking the stack itself.
pub(crate) fn with_room_for<T>(depth: usize, run: impl FnOnce() -> T) -> T {
    let needed = HEADROOM + depth * BYTES_PER_LEVEL;
    stacker::maybe_grow(needed, needed + (1 << 20), run)
}

/// Runs one level of a recursive walk, on a new piece of stack if this one is nearly used up.
///
/// `run` must not call into Python, which checks that it is on its thread's own stack.
#[inline]
pub fn deeper<T>(run: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(HEADROOM / 2, 2 << 20, run)
}
