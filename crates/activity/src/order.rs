//! An order in which each access follows those that its value is made from.
//!
//! That is not the order of evaluation, since a followed alias is made from its binding wherever that is:
//!
//! ```python
//! def g(): return path.sep  # the order is `os`, `os.path`, `path`, `path.sep`
//! path = os.path
//! ```

use livescope_anno::Table;

use crate::Access;
use crate::access::{AccessId, AccessKey, Source, Target};
use crate::scopes::{Slot, SlotId};

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unseen,
    Open,
    Done,
}

/// A variable that is made from itself, as in `a = b; b = a`, loses its source.
pub(crate) fn evaluation_order(
    accesses: &Table<AccessId, Access>,
    slots: &mut Table<SlotId, Slot>,
) -> Vec<AccessId> {
    let mut states = Table::filled(State::Unseen, accesses.len());
    let (mut order, mut path) = (Vec::with_capacity(accesses.len()), Vec::new());
    for start in accesses.ids() {
        if states[start] != State::Unseen {
            continue;
        }
        // Nearly every access comes after its inputs already.
        let is_done = |input: Option<AccessId>| input.is_none_or(|input| states[input] == State::Done);
        let [first, second] = inputs(&accesses[start], slots);
        if is_done(first) && is_done(second) {
            states[start] = State::Done;
            order.push(start);
            continue;
        }
        path.push(start);
        while let Some(&current) = path.last() {
            states[current] = State::Open;
            match inputs(&accesses[current], slots)
                .into_iter()
                .flatten()
                .find(|&input| states[input] != State::Done)
            {
                None => {
                    states[current] = State::Done;
                    order.extend(path.pop());
                }
                Some(input) if states[input] == State::Unseen => path.push(input),
                Some(_) => {
                    while let Some(part) = path.pop_if(|part| accesses[*part].slot().is_none()) {
                        states[part] = State::Unseen;
                    }
                    if let Some(slot) = path.last().and_then(|&variable| accesses[variable].slot()) {
                        slots[slot].source = Source::Computed;
                    }
                }
            }
        }
    }
    order
}

fn inputs(access: &Access, slots: &Table<SlotId, Slot>) -> [Option<AccessId>; 2] {
    match access.target {
        Target::Variable { slot, .. } => match slot.map(|slot| slots[slot].source) {
            Some(Source::Alias(source) | Source::Instance(source)) => [Some(source), None],
            _ => [None, None],
        },
        Target::Item { base, key: AccessKey::Read(key) } => [Some(base), Some(key)],
        Target::Attribute { base, .. } | Target::Item { base, .. } => [Some(base), None],
    }
}
