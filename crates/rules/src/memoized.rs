//! What a wrapper from `functools.lru_cache` holds.

use ahash::AHashSet;
use livescope_namespace::cpython::stored;
use livescope_runtime::object::instance_dict;
use livescope_runtime::{Address, class, intern};
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyDict, PyFrozenSet, PyFunction, PyModule, PyType};

use crate::{InstanceKind, Object, row};

/// How often the function has run since the cache was cleared, and how many results it holds.
pub fn misses_and_size(wrapper: &Object<'_>) -> PyResult<(u64, u64)> {
    // Asked of the class, since `functools.wraps` may copy another wrapper's method onto this one.
    let info = wrapper.get_type().call_method1(intern!(wrapper.py(), "cache_info"), (wrapper,))?;
    Ok((info.get_item(1)?.extract()?, info.get_item(3)?.extract()?))
}

/// The results, and the parts of results, that could be changed in place.
pub fn mutable_results<'py>(wrapper: &Object<'py>) -> PyResult<Vec<Object<'py>>> {
    let referents = wrapper.py().import("gc")?.getattr("get_referents")?;
    let mut waiting = results(wrapper, referents.call1((wrapper,))?.extract()?)?;
    let (mut met, mut found) = (AHashSet::new(), Vec::new());
    while let Some(value) = waiting.pop() {
        wrapper.py().check_signals()?;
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
            _ => found.push(value),
        }
    }
    Ok(found)
}

fn kind_of(class: &Bound<'_, PyType>) -> Option<InstanceKind> {
    let mut bases = class::mro(class).into_iter().filter_map(|base| base.cast_into::<PyType>().ok());
    bases.find_map(|base| row(&class::module_name(&base), &class::qualname(&base))?.kind)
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
