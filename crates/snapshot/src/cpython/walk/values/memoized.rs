//! The results that `functools.lru_cache` keeps.
//!
//! ```python
//! @functools.cache
//! def settings(): return SimpleNamespace(n=1)
//! settings().n = 2
//! ```
//!
//! The function counts and its cache does not, since the one follows from the other. That holds only until
//! someone changes a result in place, so a cache with a mutable result is listed as unwatched.

use ahash::AHashSet;
use livescope_runtime::class;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyDict, PyFrozenSet, PyFunction, PyModule, PyType};

use super::layout::Contents;
use super::scalar;
use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::classes::stored;
use crate::cpython::guard::{Address, instance_dict};
use crate::cpython::walk::{Object, Walk};

impl<'py> Walk<'_, 'py> {
    pub(super) fn check_memoized_results(&mut self, wrapper: &Object<'py>) -> PyResult<()> {
        if !self.guard.is_on {
            return Ok(());
        }
        let referents = self.py.import("gc")?.getattr("get_referents")?;
        let mut waiting = results(wrapper, referents.call1((wrapper,))?.extract()?)?;
        let mut met = AHashSet::new();
        while let Some(value) = waiting.pop() {
            self.py.check_signals()?;
            if is_fixed(&value) || !met.insert(Address::of(&value)) {
                continue;
            }
            let layout = self.layout(&class::of(&value));
            let has_no_attributes = || instance_dict(&value).is_none_or(|dict| dict.is_empty());
            match layout.contents {
                Contents::Frozen | Contents::Output => {}
                _ if layout.bookkeeping == Bookkeeping::EnumMember => {}
                Contents::Scalar if has_no_attributes() => {}
                Contents::Tuple if has_no_attributes() => {
                    waiting.extend(referents.call1((&value,))?.extract::<Vec<_>>()?)
                }
                _ if value.is_exact_instance_of::<PyFrozenSet>() => {
                    waiting.extend(value.try_iter()?.flatten())
                }
                Contents::Nothing if is_frozen_dataclass(&layout.class) => {
                    waiting.extend(instance_dict(&value).iter().flat_map(PyDictMethods::values));
                    waiting.extend(
                        layout
                            .slots
                            .iter()
                            .filter_map(|(_, slot)| livescope_runtime::descriptor::read(slot, &value)),
                    );
                }
                _ => {
                    let name = class::qualname(&layout.class);
                    self.unwatched(format!("a result of type {name} that its cache holds"));
                    break;
                }
            }
        }
        Ok(())
    }
}

/// The results among what the collector sees in the wrapper, and a few things of its own that never change.
///
/// An unbounded cache is a dictionary of results. A bounded one is a dictionary of links, and shows the
/// collector the key and the result of each.
fn results<'py>(wrapper: &Object<'py>, mut referents: Vec<Object<'py>>) -> PyResult<Vec<Object<'py>>> {
    let mut own = AHashSet::from_iter(stored(wrapper, "__wrapped__").as_ref().map(Address::of));
    own.extend(instance_dict(wrapper).as_ref().map(Address::of));
    referents.retain(|referent| !own.contains(&Address::of(referent)));
    let Some(place) = referents.iter().rposition(|it| it.is_exact_instance_of::<PyDict>()) else {
        return Ok(referents);
    };
    let cache = referents.remove(place).cast_into::<PyDict>()?;
    own.extend(cache.keys().iter().map(|key| Address::of(&key)));
    referents.retain(|referent| !own.contains(&Address::of(referent)));
    referents
        .extend(cache.values().iter().filter(|value| class::name(&class::of(value)) != "_lru_list_elem"));
    Ok(referents)
}

/// Scalars, sentinels and definitions.
fn is_fixed(value: &Object<'_>) -> bool {
    scalar::is_scalar(value)
        || class::of(value).is(value.py().get_type::<PyAny>())
        || value.is_instance_of::<PyType>()
        || value.is_instance_of::<PyFunction>()
        || value.is_instance_of::<PyCFunction>()
        || value.is_instance_of::<PyModule>()
}

fn is_frozen_dataclass(class: &Bound<'_, PyType>) -> bool {
    let frozen = stored(class, "__dataclass_params__").and_then(|options| stored(&options, "frozen"));
    frozen.is_some_and(|frozen| frozen.extract().unwrap_or(false))
}
