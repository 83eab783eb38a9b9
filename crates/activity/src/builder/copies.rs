//! Code that the compiler repeats.
//!
//! ```python
//! try:
//!     work()
//! finally:
//!     c = cfg  # compiled once for each way out of the `try`, but still the only binding of `c`
//! ```

use std::ops::Range;

use ahash::AHashMap;
use livescope_anno::Table;
use livescope_syntax::Position;

use super::{ReadsBuilder, SlotId, both};
use crate::Access;
use crate::access::{AccessId, AccessKey, Source, Target};

impl ReadsBuilder {
    /// Whether two bindings of `slot` take their value by the same path.
    pub(super) fn match_sources(&mut self, slot: SlotId, first: Source, second: Source) -> bool {
        let mut waiting = match (first, second) {
            (Source::Import(first), Source::Import(second)) => return first == second,
            (Source::Alias(first), Source::Alias(second))
            | (Source::Instance(first), Source::Instance(second)) => {
                vec![(first, second)]
            }
            _ => return false,
        };
        let (accesses, known) = (&self.activity.accesses, self.repeats.len());
        // Equal names have the same shape, so only their variables may differ.
        let mut is_same = accesses[waiting[0].0].name == accesses[waiting[0].1].name;
        while is_same && let Some((first, second)) = waiting.pop() {
            if first == second {
                continue;
            }
            self.repeats.push((slot, first, second));
            is_same = accesses[first].slot() == accesses[second].slot()
                && self.repeats.len() - known <= LONGEST_PATH;
            waiting.extend(
                parts(&accesses[first])
                    .into_iter()
                    .zip(parts(&accesses[second]))
                    .filter_map(|(a, b)| a.zip(b)),
            );
        }
        if !is_same {
            self.repeats.truncate(known);
        }
        is_same
    }
}

/// A variable that is bound twice by a longer path is not followed, which keeps each comparison short.
const LONGEST_PATH: usize = 64;

/// The base and the key.
fn parts(access: &Access) -> [Option<AccessId>; 2] {
    match access.target {
        Target::Variable { .. } => [None, None],
        Target::Item { base, key: AccessKey::Read(key) } => [Some(base), Some(key)],
        Target::Attribute { base, .. } | Target::Item { base, .. } => [Some(base), None],
    }
}

/// Takes the reads that repeat an earlier one out of `listed`. Gives each with the one that stands for it.
pub(super) fn remove_copies(
    listed: &mut Vec<AccessId>,
    accesses: &mut Table<AccessId, Access>,
    spans: &Table<AccessId, Range<Position>>,
) -> Vec<(AccessId, AccessId)> {
    let mut originals: Table<AccessId, AccessId> = accesses.ids().collect();
    let (mut firsts, mut copies) = (AHashMap::with_capacity(listed.len()), Vec::new());
    listed.retain(|&id| {
        let (copy, start) = (accesses[id].clone(), spans[id].start);
        let parts = parts(&copy).map(|part| part.map(|part| originals[part]));
        let first = *firsts.entry((start.line, start.column, copy.name, copy.slot(), parts)).or_insert(id);
        if first != id {
            originals[id] = first;
            copies.push((id, first));
            accesses[first].is_modified |= copy.is_modified;
            accesses[first].usage = both(accesses[first].usage, copy.usage);
        }
        first == id
    });
    copies
}
