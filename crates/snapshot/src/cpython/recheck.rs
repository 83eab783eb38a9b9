//! Checks that run code again, for what a guard cannot see by comparing addresses.
//!
//! ```python
//! frame.loc[0, "n"] = 5                  # no dict or list has changed, so the frame's contents are digested again
//! numpy.set_printoptions(precision=2)    # the options are asked for again
//! ```

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use livescope_digest::Fingerprint;
use livescope_guard::Recheck;
use livescope_rules::settings::Setting;
use livescope_runtime::{class, object, unless_raised, version};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple, PyWeakrefReference};
use pyo3::{PyTraverseError, PyVisit};

use super::reader::Reader;
use super::sink::Sink;
use super::values::virtual_subclasses;
use super::walk::{Checksum, Walk};
use super::{Object, Options};

/// Has the guard digest the object's contents on every check. The rest of the running task is then only keyed.
pub(super) fn contents<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    object: &Object<'py>,
) -> PyResult<()> {
    reader.recheck_with(object, |options| {
        let Checksum { digest: checksum, definitions, .. } = Walk::checksum(object, &options)?;
        let may_die = definitions.iter().filter(|it| !it.cast().is_ok_and(class::is_immutable));
        let definitions =
            may_die.map(|it| Ok(PyWeakrefReference::new(it)?.unbind())).collect::<PyResult<_>>()?;
        Ok(Box::new(Contents { checksum, definitions, options }))
    })?;
    sink.stop_guarding();
    reader.follow(sink);
    Ok(())
}

struct Contents {
    checksum: Fingerprint,
    /// The checksum has their addresses, which another object could take once they have died.
    definitions: Vec<Py<PyWeakrefReference>>,
    options: Options,
}

impl Recheck for Contents {
    fn holds(&self, subject: &Object<'_>) -> PyResult<bool> {
        Ok(Walk::checksum(subject, &self.options)?.digest == self.checksum
            && self.definitions.iter().all(object::is_alive))
    }

    fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        for definition in &self.definitions {
            visit.call(definition)?;
        }
        self.options.traverse(visit)
    }
}

/// A way to compute a value from a subject.
pub(super) enum Source {
    /// A dotted path of attributes, in which a step that ends with `()` is called. It gives `...` if that fails.
    Path(Box<str>),
    /// A user's hasher.
    Hasher(Py<PyAny>),
    /// A library's options that differ from their defaults.
    Setting(&'static Setting),
    /// The bytes of a file, which are empty if it cannot be read.
    File(PathBuf),
    /// Whether the import system can find this module.
    Importable(String),
    /// The classes that are registered with the subject, an abstract class.
    VirtualSubclasses { is_users_only: bool },
}

impl Source {
    fn compute<'py>(&self, subject: &Object<'py>) -> PyResult<Object<'py>> {
        let py = subject.py();
        Ok(match self {
            Self::Path(path) => {
                let found =
                    path.split('.').try_fold(subject.clone(), |object, step| match step.strip_suffix("()") {
                        Some(method) => object.call_method0(method),
                        None => object.getattr(step),
                    });
                unless_raised(py, found)?.unwrap_or_else(|| py.Ellipsis().into_bound(py))
            }
            Self::Hasher(hasher) => hasher.bind(py).call1((subject,))?,
            Self::Setting(setting) => setting.changed_options(py)?.into_any(),
            Self::File(path) => PyBytes::new(py, &std::fs::read(path).unwrap_or_default()).into_any(),
            Self::Importable(module) => {
                let spec =
                    unless_raised(py, py.import("importlib.util")?.call_method1("find_spec", (module,)))?;
                PyBool::new(py, spec.is_some_and(|spec| !spec.is_none())).to_owned().into_any()
            }
            Self::VirtualSubclasses { is_users_only } => {
                PyTuple::new(py, virtual_subclasses(subject.cast()?, *is_users_only)?)?.into_any()
            }
        })
    }
}

/// Computes a value, and has the guard compute it again on every check. The caller must key the value, so that the
/// guard also watches what lies inside it.
pub(super) fn computed<'py>(
    reader: &mut Reader<'_, 'py>,
    subject: &Object<'py>,
    source: Source,
) -> PyResult<Object<'py>> {
    let py = subject.py();
    let (mut stamps, mut abc_version) = (Vec::new(), None);
    match &source {
        Source::Setting(setting) => {
            for stamp in setting.stamps(py)? {
                stamps.push((stamp, stamp.call0(py)?));
            }
        }
        Source::VirtualSubclasses { .. } => abc_version = version::of_abc_registries(py),
        _ => {}
    }
    let value = source.compute(subject)?;
    reader.recheck_with(subject, |options| {
        let abc_version = abc_version.map(|version| AtomicU64::new(version.get()));
        Ok(Box::new(Recomputed { source, expected: value.clone().unbind(), stamps, abc_version, options }))
    })?;
    Ok(value)
}

struct Recomputed {
    source: Source,
    expected: Py<PyAny>,
    /// While these functions give these objects, the value is as it was.
    stamps: Vec<(&'static Py<PyAny>, Py<PyAny>)>,
    /// The same while no class is registered with any abstract class.
    abc_version: Option<AtomicU64>,
    options: Options,
}

impl Recomputed {
    fn has_same_stamps(&self, py: Python<'_>) -> PyResult<bool> {
        for (stamp, expected) in &self.stamps {
            if !stamp.bind(py).call0()?.is(expected) {
                return Ok(false);
            }
        }
        Ok(!self.stamps.is_empty())
    }
}

impl Recheck for Recomputed {
    fn holds(&self, subject: &Object<'_>) -> PyResult<bool> {
        let py = subject.py();
        let versions =
            self.abc_version.as_ref().and_then(|known| Some((known, version::of_abc_registries(py)?)));
        let versions = versions.map(|(known, now)| (known, NonZeroU64::get(now)));
        if versions.is_some_and(|(known, now)| known.load(Relaxed) == now) || self.has_same_stamps(py)? {
            return Ok(true);
        }
        let (old, new) = (self.expected.bind(py), self.source.compute(subject)?);
        let is_same = is_plainly_same(old, &new, MAX_COMPARED_DEPTH)
            || Walk::checksum(old, &self.options)?.digest == Walk::checksum(&new, &self.options)?.digest;
        if let Some((known, now)) = versions.filter(|_| is_same) {
            known.store(now, Relaxed);
        }
        Ok(is_same)
    }

    fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        if let Source::Hasher(hasher) = &self.source {
            visit.call(hasher)?;
        }
        for (_, stamp) in &self.stamps {
            visit.call(stamp)?;
        }
        visit.call(&self.expected)?;
        self.options.traverse(visit)
    }
}

const MAX_COMPARED_DEPTH: usize = 4;

/// A quick test for equal scalars and shallow containers of them. False also means "not sure".
fn is_plainly_same(old: &Object<'_>, new: &Object<'_>, depth: usize) -> bool {
    if old.is(new) {
        return true;
    }
    if depth == 0 || !old.get_type().is(new.get_type()) {
        return false;
    }
    let are_same = |old: &[Object<'_>], new: &[Object<'_>]| {
        old.len() == new.len() && old.iter().zip(new).all(|(old, new)| is_plainly_same(old, new, depth - 1))
    };
    if let (Ok(old), Ok(new)) = (old.cast_exact::<PyTuple>(), new.cast_exact::<PyTuple>()) {
        are_same(old.as_slice(), new.as_slice())
    } else if let (Ok(old), Ok(new)) = (old.cast_exact::<PyList>(), new.cast_exact::<PyList>()) {
        are_same(old.to_tuple().as_slice(), new.to_tuple().as_slice())
    } else if let (Ok(old), Ok(new)) = (old.cast_exact::<PyDict>(), new.cast_exact::<PyDict>()) {
        is_plainly_same(&old.keys(), &new.keys(), depth)
            && is_plainly_same(&old.values(), &new.values(), depth)
    } else if let (Ok(old), Ok(new)) = (old.cast_exact::<PyFloat>(), new.cast_exact::<PyFloat>()) {
        old.value().to_bits() == new.value().to_bits()
    } else {
        let is_comparable = old.is_exact_instance_of::<PyInt>()
            || old.is_exact_instance_of::<PyString>()
            || old.is_exact_instance_of::<PyBytes>();
        is_comparable && old.eq(new).unwrap_or(false)
    }
}
