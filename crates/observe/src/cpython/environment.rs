//! Reads of `os.environ`, which is a copy of the environment and never calls `getenv`.
//!
//! It passes every name through its `encodekey`, and every name that iteration yields through `decodekey`.
//! Looking up the very string that iteration gave is part of copying the whole environment, and does not count.

use std::collections::BTreeMap;

use livescope_runtime::{Lock, intern, unless_raised};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::stack;
use super::wrappers::{Role, wrap};
use crate::event::Event;
use crate::log;

const MAX_ITERATED: usize = 10_000;

/// Names that iteration has yielded and that nobody has looked up yet, by address.
static ITERATED: Lock<BTreeMap<usize, Py<PyAny>>> = Lock::new(BTreeMap::new());

pub(super) fn install(py: Python<'_>) -> PyResult<()> {
    drop(ITERATED.with(py, std::mem::take));
    let os = py.import(intern!(py, "os"))?;
    for name in ["environ", "environb"] {
        // Windows has no `environb`, and a test may have replaced `environ` with a dict.
        let wrapped = os.getattr(name).and_then(|environ| {
            wrap(&environ, "encodekey", Role::EncodeVariable)?;
            wrap(&environ, "decodekey", Role::DecodeVariable)
        });
        unless_raised(py, wrapped)?;
    }
    Ok(())
}

pub(super) fn iterated(name: &Bound<'_, PyAny>) {
    // Python shares strings of one letter, and `environb` yields its own keys.
    if name.len().is_ok_and(|length| length > 1) && !name.is_instance_of::<PyBytes>() {
        let (address, kept) = (name.as_ptr().addr(), name.clone().unbind());
        let _dropped = ITERATED.with(name.py(), |names| {
            let old = (names.len() >= MAX_ITERATED).then(|| std::mem::take(names));
            (old, names.insert(address, kept))
        });
    }
}

pub(super) fn looked_up(name: &Bound<'_, PyAny>) {
    let py = name.py();
    if ITERATED.with(py, |names| names.remove(&name.as_ptr().addr())).is_some() || is_store(py) {
        return;
    }
    if let Ok(name) = name.cast::<PyBytes>() {
        log::record(Event::Variable(name.as_bytes()));
    } else if let Ok(mut name) = name.extract::<std::ffi::OsString>() {
        if cfg!(windows) {
            name.make_ascii_uppercase();
        }
        log::record(Event::Variable(name.as_encoded_bytes()));
    }
}

fn is_store(py: Python<'_>) -> bool {
    let code = stack::innermost(py).and_then(|frame| frame.getattr(intern!(py, "f_code")).ok());
    code.and_then(|code| code.getattr(intern!(py, "co_name")).ok()?.eq("__setitem__").ok()).unwrap_or(false)
}
