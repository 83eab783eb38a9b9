//! What a wrapper from `functools.lru_cache` holds.

use ahash::AHashSet;
use livescope_namespace::cpython::stored;
use livescope_runtime::object::instance_dict;
use livescope_runtime::{Address, class, dict, intern};
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyDict, PyFrozenSet, PyFunction, PyModule, PyType};

use crate::{InstanceKind, Object, row};

/// What `cache_info` says. Clearing the cache sets all to zero.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// How often it has answered from the cache.
    pub hits: u64,
    /// How often the function has run.
    pub misses: u64,
    /// How many results the cache holds.
    pub size: u64,
}

impl Counts {
    /// False may also mean that the counts have caught up again.
    pub fn is_cleared_since(self, earlier: Self) -> bool {
        self.hits < earlier.hits || self.misses < earlier.misses || self.size < earlier.size
    }
}

/// One result in the cache.
pub struct HeldResult<'py> {
    /// The cache's key, which is a tuple or a lone argument.
    pub arguments: Object<'py>,
    /// What the function returned.
    pub result: Object<'py>,
}

/// Whether it is a wrapper from `lru_cache`.
pub fn is_wrapper(object: &Object<'_>) -> bool {
    let class = class::of(object);
    class::name(&class) == "_lru_cache_wrapper" && !class::is_written_in_python(&class)
}

/// The wrapper's counts.
pub fn counts(wrapper: &Object<'_>) -> PyResult<Counts> {
    // Asked of the class, since an attribute of the wrapper may hide the method.
    let info = wrapper.get_type().call_method1(intern!(wrapper.py(), "cache_info"), (wrapper,))?;
    let count = |index: usize| info.get_item(index)?.extract();
    Ok(Counts { hits: count(0)?, misses: count(1)?, size: count(3)? })
}

/// The entries whose results could be changed in place.
pub fn mutable_entries<'py>(wrapper: &Object<'py>) -> PyResult<Vec<HeldResult<'py>>> {
    let referents = wrapper.py().import("gc")?.getattr("get_referents")?;
    let mut found = Vec::new();
    for entry in entries(wrapper, referents.call1((wrapper,))?.extract()?) {
        if is_mutable(&entry.result, &referents)? {
            found.push(entry);
        }
    }
    Ok(found)
}

/// `referents` is `gc.get_referents`.
fn is_mutable<'py>(result: &Object<'py>, referents: &Object<'py>) -> PyResult<bool> {
    let (mut waiting, mut met) = (vec![result.clone()], AHashSet::new());
    while let Some(value) = waiting.pop() {
        result.py().check_signals()?;
        if is_fixed(&value) || !met.insert(Address::of(&value)) {
            continue;
        }
        let class = class::of(&value);
        let own = instance_dict(&value).filter(|own| !own.is_empty());
        match kind_of(&class) {
            Some(InstanceKind::Frozen | InstanceKind::Output(_)) => {}
            _ if stored(&class, "_member_map_").is_some() => {}
            Some(InstanceKind::Scalar) if own.is_none() => {}
            Some(InstanceKind::Tuple) if own.is_none() => {
                waiting.extend(referents.call1((&value,))?.extract::<Vec<_>>()?);
            }
            _ if value.is_exact_instance_of::<PyFrozenSet>() => waiting.extend(value.try_iter()?.flatten()),
            None if is_frozen_dataclass(&class) => {
                let held: Vec<Object<'py>> = referents.call1((&value,))?.extract()?;
                waiting.extend(held.into_iter().filter(|it| own.as_ref().is_none_or(|own| !own.is(it))));
                waiting.extend(own.iter().flat_map(PyDictMethods::values));
            }
            _ => return Ok(true),
        }
    }
    Ok(false)
}

fn kind_of(class: &Bound<'_, PyType>) -> Option<InstanceKind> {
    let mut bases = class::mro(class).into_iter().filter_map(|base| base.cast_into::<PyType>().ok());
    bases.find_map(|base| row(&class::module_name(&base), &class::qualname(&base))?.kind)
}

/// The entries, from what the collector sees in the wrapper.
///
/// An unbounded cache is a dictionary of results. A bounded one is a dictionary of links, and before that shows the
/// collector the key and then the result of each.
fn entries<'py>(wrapper: &Object<'py>, mut referents: Vec<Object<'py>>) -> Vec<HeldResult<'py>> {
    let own = instance_dict(wrapper);
    referents.retain(|referent| own.as_ref().is_none_or(|own| !own.is(referent)));
    let Some(cache) = referents.iter().rev().find_map(|it| it.cast_exact::<PyDict>().ok()) else {
        return Vec::new();
    };
    let is_link = |value: &Object<'py>| class::name(&class::of(value)) == "_lru_list_elem";
    let (links, plain): (Vec<_>, Vec<_>) = dict::entries(cache).partition(|(_, value)| is_link(value));
    let mut found: Vec<_> =
        plain.into_iter().map(|(arguments, result)| HeldResult { arguments, result }).collect();
    let mut keys: AHashSet<_> = links.iter().map(|(key, _)| Address::of(key)).collect();
    let mut rest = referents.iter().cloned();
    while let Some(arguments) = rest.find(|it| keys.remove(&Address::of(it))) {
        found.extend(rest.next().map(|result| HeldResult { arguments, result }));
    }
    found
}

/// Whether a method of this name usually changes its receiver.
pub fn changes_receiver(method: &str) -> bool {
    const NAMES: [&str; 17] = [
        "add",
        "append",
        "clear",
        "discard",
        "extend",
        "fill",
        "fit",
        "fit_predict",
        "fit_transform",
        "insert",
        "partial_fit",
        "pop",
        "popitem",
        "remove",
        "reverse",
        "sort",
        "update",
    ];
    NAMES.contains(&method) || method.starts_with("set")
}

/// Sentinels and definitions.
fn is_fixed(value: &Object<'_>) -> bool {
    value.is_none()
        || value.is(value.py().Ellipsis())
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
