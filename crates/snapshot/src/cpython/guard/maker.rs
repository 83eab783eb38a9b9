//! The guards of `cached` and `Dispatcher`.

use std::any::Any;

use livescope_dispatch::cpython::{self as dispatch, GuardMaker, Role};
use livescope_runtime::method_parts;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use super::Guard;
use crate::cpython::Options;
use crate::cpython::snapshot::refuse_blind_spots;
use crate::cpython::walk::{Purpose, Walk};
use crate::{Manifest, diff};

/// A guard, and for a dispatcher the manifest that will explain why it went stale.
struct ExplainedGuard {
    guard: Guard,
    manifest: Option<Manifest>,
}

impl GuardMaker for Options {
    fn guard(&self, function: &Bound<'_, PyAny>, role: Role) -> PyResult<Box<dyn dispatch::Guard>> {
        let is_explained = matches!(role, Role::DispatcherTarget | Role::DispatcherArgument);
        let purpose = if self.strict || is_explained { Purpose::Both } else { Purpose::Guard };
        let walk = Walk::of(function, self, purpose, Some(role))?;
        let manifest = (purpose == Purpose::Both).then(|| walk.manifest()).transpose()?;
        if let Some(manifest) = manifest.as_ref().filter(|_| self.strict) {
            refuse_blind_spots(function.py(), manifest)?;
        }
        let targets = method_parts(function)?
            .map_or_else(|| vec![function.clone()], |parts| <[_; 2]>::from(parts).into());
        let guard = walk.into_guard(&targets);
        Ok(Box::new(ExplainedGuard { guard, manifest: manifest.filter(|_| is_explained) }))
    }

    fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        Options::traverse(self, visit)
    }
}

impl dispatch::Guard for ExplainedGuard {
    fn holds(&self, py: Python<'_>) -> bool {
        self.guard.holds(py)
    }

    fn changes(&self, newer: &dyn dispatch::Guard) -> Vec<String> {
        let newer = (newer as &dyn Any).downcast_ref::<Self>().and_then(|newer| newer.manifest.as_ref());
        self.manifest
            .iter()
            .zip(newer)
            .flat_map(|(old, new)| diff(old, new))
            .map(|change| change.to_string())
            .collect()
    }

    fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.guard.traverse(visit)
    }
}
