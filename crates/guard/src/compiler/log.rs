//! What the runs of all compilers have changed. It is plain data, and never touches an object.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use ahash::AHashMap;
use livescope_runtime::Address;

use crate::Probe;

/// One way in which an object differs from what a guard expects.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Change {
    /// What the probe gives for the subject.
    Binding { subject: Address, probe: Probe<Address>, from: Address, to: Address },
    /// The items of a list, a set or an array, or which keys a dictionary has.
    Container(Address),
}

pub(super) struct ScratchLog {
    subjects: BTreeMap<usize, Subject>,
    /// How many runs have been recorded.
    time: u64,
}

#[derive(Default)]
struct Subject {
    /// How many guards keep it alive.
    guard_count: u32,
    changes: Option<Box<Changes>>,
}

#[derive(Default)]
struct Changes {
    is_container: bool,
    bindings: AHashMap<Probe<Address>, Streak>,
}

/// Changes to one binding by successive runs, with none from outside in between.
struct Streak {
    first_value: Address,
    last_value: Address,
    start_time: u64,
    end_time: u64,
}

impl ScratchLog {
    pub const fn new() -> Self {
        Self { subjects: BTreeMap::new(), time: 0 }
    }

    /// Only the changes to these are recorded. Returns the time.
    pub fn add_subjects(&mut self, subjects: impl Iterator<Item = Address>) -> u64 {
        for subject in subjects {
            self.subjects.entry(subject.number()).or_default().guard_count += 1;
        }
        self.time
    }

    pub fn remove_subjects(&mut self, subjects: impl Iterator<Item = Address>) {
        for subject in subjects {
            if let Entry::Occupied(mut known) = self.subjects.entry(subject.number()) {
                known.get_mut().guard_count -= 1;
                if known.get().guard_count == 0 {
                    known.remove();
                }
            }
        }
    }

    pub fn time(&self) -> u64 {
        self.time
    }

    /// Records the changes of one run, and returns the new time.
    pub fn record(&mut self, changes: impl IntoIterator<Item = Change>) -> u64 {
        self.time += 1;
        for change in changes {
            let (Change::Binding { subject, .. } | Change::Container(subject)) = change;
            let Some(subject) = self.subjects.get_mut(&subject.number()) else { continue };
            let known = subject.changes.get_or_insert_default();
            let Change::Binding { probe, from, to, .. } = change else {
                known.is_container = true;
                continue;
            };
            let (first_value, start_time) = match known.bindings.get(&probe) {
                Some(streak) if [streak.last_value, streak.first_value].contains(&from) => {
                    (streak.first_value, streak.start_time)
                }
                _ => (from, self.time),
            };
            known
                .bindings
                .insert(probe, Streak { first_value, last_value: to, start_time, end_time: self.time });
        }
        self.time
    }

    /// Whether runs made this change, to a guard that was last right at the time `since`.
    pub fn explains(&self, change: &Change, since: u64) -> bool {
        match *change {
            Change::Container(subject) => self.is_scratch_container(subject),
            Change::Binding { subject, probe, from, to } => {
                self.changes_to(subject).and_then(|known| known.bindings.get(&probe)).is_some_and(|streak| {
                    streak.last_value == to
                        && streak.end_time > since
                        && (streak.first_value == from || streak.start_time <= since)
                })
            }
        }
    }

    pub fn is_scratch_container(&self, subject: Address) -> bool {
        self.changes_to(subject).is_some_and(|known| known.is_container)
    }

    fn changes_to(&self, subject: Address) -> Option<&Changes> {
        self.subjects.get(&subject.number())?.changes.as_deref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(number: usize) -> Address {
        std::ptr::without_provenance_mut::<pyo3::ffi::PyObject>(number).into()
    }

    fn store(from: usize, to: usize) -> Change {
        Change::Binding { subject: address(100), probe: Probe::Cell(0), from: address(from), to: address(to) }
    }

    fn log() -> ScratchLog {
        let mut log = ScratchLog::new();
        log.add_subjects([address(100)].into_iter());
        log
    }

    #[test]
    fn successive_runs_explain_a_counter_to_a_guard_from_any_time() {
        let mut log = log();
        (1..4).for_each(|count| _ = log.record([store(count, count + 1)]));
        assert!(log.explains(&store(1, 4), 0) && log.explains(&store(3, 4), 2));
        assert!(!log.explains(&store(1, 9), 0));
    }

    #[test]
    fn a_store_from_outside_is_not_hidden_by_a_later_run() {
        let mut log = log();
        log.record([store(1, 2)]);
        log.record([store(7, 8)]);
        assert!(!log.explains(&store(2, 8), 1));
    }

    #[test]
    fn going_back_to_what_an_earlier_run_left_is_a_change() {
        let mut log = log();
        log.record([store(1, 2)]);
        assert!(!log.explains(&store(7, 2), log.time()));
    }

    #[test]
    fn a_subject_is_forgotten_with_its_last_guard() {
        let (mut log, subject) = (log(), address(100));
        log.add_subjects([subject].into_iter());
        log.record([Change::Container(subject)]);
        log.remove_subjects([subject].into_iter());
        assert!(log.is_scratch_container(subject));
        log.remove_subjects([subject].into_iter());
        assert!(log.subjects.is_empty());
    }
}
