//! Polled checks that come down to comparing fields of C structures with known values.
//!
//! Most do: a dictionary's version, a function's code, an instance's class. A pass reads them in tight loops. If one
//! differs, the checks themselves decide.
#![allow(unsafe_code, reason = "a guard reads objects that it knows only by address")]

use std::ffi::c_uint;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use livescope_runtime::Address;
use livescope_runtime::field::{self, Field};
use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;

use crate::check::{Checks, Test};
use crate::{Probe, View};

#[derive(Default)]
pub(super) struct Fields {
    /// The referents of weak references come first, since the other fields may be inside those objects.
    pointers: Vec<(Field<Address>, Address)>,
    dict_versions: Vec<Version<u64>>,
    class_versions: Vec<Version<c_uint>>,
}

struct Version<T> {
    field: Field<T>,
    expected: AtomicU64,
    check: u32,
}

/// No object has this version.
const UNKNOWN: u64 = u64::MAX;

impl Fields {
    /// Requires that a weakly held object is alive. Call it before [`add`](Self::add).
    pub fn add_referent(&mut self, reference: &Bound<'_, PyWeakrefReference>, object: Address) {
        if !cfg!(Py_GIL_DISABLED) {
            self.pointers.push((field::referent(reference), object));
        }
    }

    /// Takes over a check that has just passed. False if it needs more than fields.
    ///
    /// # Safety
    /// The guard must own the subject, or have given it to [`add_referent`](Self::add_referent).
    pub unsafe fn add(
        &mut self,
        checks: &Checks,
        index: u32,
        subject: &Bound<'_, PyAny>,
        keys: &[Bound<'_, PyAny>],
    ) -> bool {
        // Without the GIL, an object could be freed between the reads of two fields.
        if cfg!(Py_GIL_DISABLED) {
            return false;
        }
        let expected = AtomicU64::new(UNKNOWN);
        match checks.list[index as usize].test {
            Test::One(probe, expected) => {
                let field = match probe {
                    Probe::Class => Some(field::class_of(subject)),
                    Probe::InstanceDict => field::instance_dict(subject),
                    Probe::Cell(index) => subject.cast().ok().and_then(|it| field::cell_contents(it, index)),
                    Probe::Field(_) => field::behind_descriptor(&keys[0], subject),
                    _ => None,
                };
                // A getter may give something other than the field, such as `None` for null.
                // SAFETY: the subject is live, and the GIL is held.
                let field = field.filter(|field| unsafe { field.read() } == expected);
                field.map(|field| self.pointers.push((field, expected))).is_some()
            }
            Test::Function(expected) => subject.cast().is_ok_and(|function| {
                let expected = checks.parts(expected).iter().copied();
                self.pointers.extend(field::of_function(function).into_iter().zip(expected));
                true
            }),
            Test::All(View::Dict, _) | Test::Attributes { .. } | Test::Entries(_) => {
                let field = subject.cast().ok().and_then(field::dict_version);
                field
                    .map(|field| self.dict_versions.push(Version { field, expected, check: index }))
                    .is_some()
            }
            Test::Members(_) => {
                let field = subject.cast().ok().and_then(field::class_version);
                field
                    .map(|field| self.class_versions.push(Version { field, expected, check: index }))
                    .is_some()
            }
            Test::Number(_) | Test::All(..) => false,
        }
    }

    /// Expects the versions at which the checks last passed.
    pub fn update_versions(&self, checks: &Checks) {
        let update =
            |expected: &AtomicU64, check: u32| match checks.list[check as usize].version.load(Relaxed) {
                0 => expected.store(UNKNOWN, Relaxed),
                version => expected.store(version, Relaxed),
            };
        self.dict_versions.iter().for_each(|version| update(&version.expected, version.check));
        self.class_versions.iter().for_each(|version| update(&version.expected, version.check));
    }

    #[inline(always)]
    pub fn are_unchanged(&self, _py: Python<'_>) -> bool {
        // SAFETY: there are fields only if there is a GIL, which is held. Each is in an object that the guard owns,
        // or in one whose weak reference has just been found intact.
        unsafe {
            self.pointers.iter().all(|(field, expected)| field.read() == *expected)
                && self.dict_versions.iter().all(|it| it.field.read() == it.expected.load(Relaxed))
                && self
                    .class_versions
                    .iter()
                    .all(|it| u64::from(it.field.read()) == it.expected.load(Relaxed))
        }
    }
}
