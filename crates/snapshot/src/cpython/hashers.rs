//! Which hasher applies to a class: one of the options, or else one that was registered.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ahash::AHashMap;
use livescope_cache::cpython::WeakMap;
use livescope_runtime::Address;
use livescope_runtime::class::qualname;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyType;

static REGISTERED: WeakMap<Arc<Py<PyAny>>> = WeakMap::new();
/// Most programs have no hasher, and then no value needs a look-up.
static HAS_REGISTERED: AtomicBool = AtomicBool::new(false);

/// In every later snapshot, an instance of `class` or of a subclass is keyed as `hasher(instance)`.
///
/// One of [`Options::hashers`](super::Options::hashers) wins. Registering a class again replaces its hasher.
pub fn register_hasher(class: &Bound<'_, PyType>, hasher: &Bound<'_, PyAny>) -> PyResult<()> {
    if !hasher.is_callable() {
        return Err(PyTypeError::new_err(format!("the hasher for '{}' is not callable", qualname(class))));
    }
    HAS_REGISTERED.store(true, Ordering::Relaxed);
    REGISTERED.replace(class, Arc::new(hasher.clone().unbind()))
}

/// A class, which is kept so that its address is not used again, and its hasher.
type ClassHasher<'py> = (Bound<'py, PyType>, Option<Bound<'py, PyAny>>);

/// The hashers of one walk.
pub(crate) struct Hashers<'a, 'py> {
    given: &'a [(Py<PyType>, Py<PyAny>)],
    has_any: bool,
    by_class: RefCell<AHashMap<Address, ClassHasher<'py>>>,
}

impl<'a, 'py> Hashers<'a, 'py> {
    pub fn new(given: &'a [(Py<PyType>, Py<PyAny>)]) -> Self {
        let has_any = !given.is_empty() || HAS_REGISTERED.load(Ordering::Relaxed);
        Self { given, has_any, by_class: RefCell::default() }
    }

    #[inline]
    pub fn of(&self, value: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
        if !self.has_any {
            return None;
        }
        let class = value.get_type();
        let mut by_class = self.by_class.borrow_mut();
        by_class.entry(Address::of(&class)).or_insert_with(|| (class.clone(), self.find(&class))).1.clone()
    }

    fn find(&self, class: &Bound<'py, PyType>) -> Option<Bound<'py, PyAny>> {
        let (py, bases) = (class.py(), livescope_runtime::class::mro(class));
        match bases.iter().find_map(|base| self.given.iter().find(|(class, _)| base.is(class))) {
            Some((_, hasher)) => Some(hasher.bind(py).clone()),
            None => bases.iter().find_map(|base| REGISTERED.get(&base)).map(|hasher| hasher.bind(py).clone()),
        }
    }
}
