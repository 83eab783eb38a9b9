//! A flat list of checks, each that something is still the very object that a walk saw.

mod namespace;
mod probe;
mod recorder;

use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;
use pyo3::{PyTraverseError, PyVisit};
use smallvec::SmallVec;

use super::bookkeeping::Bookkeeping;
use namespace::Namespace;
pub(crate) use probe::{Address, FUNCTION_FIELDS, Probe, View, all_attributes, instance_dict};
pub(crate) use recorder::Recorder;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Check {
    subject: Address,
    test: Test,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Test {
    One(Probe<Address>, Address),
    All(View, Box<[Address]>),
    Attributes { bookkeeping: Bookkeeping, ignored: Box<[Address]>, expected: Box<[Address]> },
    Function([Address; 5]),
}

/// Every address in a guard is that of a live object, for one of four reasons: the guard owns it; the
/// guard has a weak reference to it, which a run upgrades first; the caller holds it; or it is a
/// container that an earlier check of the same run has found, and whose class and contents are checked.
#[derive(Default)]
pub(crate) struct Guard {
    namespaces: Vec<Namespace>,
    checks: Vec<Check>,
    owned: Vec<Py<PyAny>>,
    weak: Vec<Py<PyWeakrefReference>>,
    /// Whether a run has to hold what it finds.
    is_loose: bool,
}

impl Guard {
    /// Whether every check passes.
    ///
    /// # Safety
    /// The objects that were named as held by the caller in [`Recorder::finish`] must be alive.
    #[inline]
    pub unsafe fn holds(&self, py: Python<'_>) -> bool {
        if !self.is_loose {
            // SAFETY: the caller's promise covers all that the guard does not own.
            return unsafe { self.run(py, |_| {}) };
        }
        let mut held = SmallVec::<[Bound<'_, PyAny>; 16]>::new();
        held.extend(self.weak.iter().map_while(|reference| reference.bind(py).upgrade()));
        // SAFETY: `held` now has what is weakly referred to, and gets what is found.
        held.len() == self.weak.len() && unsafe { self.run(py, |found| held.push(found.clone())) }
    }

    /// # Safety
    /// What the guard does not own must be alive, and `hold` must keep what it is given if the guard is loose.
    #[inline]
    unsafe fn run<'py>(&self, py: Python<'py>, mut hold: impl FnMut(&Bound<'py, PyAny>)) -> bool {
        // SAFETY: see the type's comment.
        let bind = |address: Address| unsafe { address.bind(py) };
        self.namespaces.iter().all(|namespace| namespace.holds(py))
            && self.checks.iter().all(|Check { subject, test }| {
                let subject = bind(*subject);
                match test {
                    Test::One(Probe::Class, class) => Address::of(&subject.get_type()) == *class,
                    Test::One(probe, expected) => {
                        let found = probe.map(bind).read(&subject);
                        Address::of_optional(found.as_ref().inspect(|found| hold(found))) == *expected
                    }
                    Test::All(view, expected) => {
                        let mut rest = expected.iter();
                        view.all(&subject, |part| is_next(&mut rest, part, &mut hold)) && rest.len() == 0
                    }
                    Test::Attributes { bookkeeping, ignored, expected } => {
                        let mut rest = expected.iter();
                        all_attributes(&subject, *bookkeeping, ignored, |part| {
                            is_next(&mut rest, part, &mut hold)
                        }) && rest.len() == 0
                    }
                    Test::Function(expected) => {
                        subject.cast().is_ok_and(|function| probe::function_fields(&function) == *expected)
                    }
                }
            })
    }

    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.owned.iter().try_for_each(|object| visit.call(object))?;
        self.weak.iter().try_for_each(|reference| visit.call(reference))?;
        self.namespaces.iter().try_for_each(|namespace| visit.call(&namespace.dict))
    }
}

#[inline]
fn is_next<'py>(
    expected: &mut std::slice::Iter<'_, Address>,
    part: &Bound<'py, PyAny>,
    hold: &mut impl FnMut(&Bound<'py, PyAny>),
) -> bool {
    hold(part);
    expected.next() == Some(&Address::of(part))
}
