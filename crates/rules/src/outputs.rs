//! Standard output and error, logs and counters. What is written to them is no input to a result.

use livescope_runtime::{class, intern, module};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList, PySet};

use crate::Object;
use livescope_namespace::cpython::stored;

const STANDARD_OUTPUTS: [&str; 4] = ["stdout", "stderr", "__stdout__", "__stderr__"];

/// Whether `owner.name` is standard output or error, whatever stands in for that at the moment.
pub fn names_standard_output(owner: &Object<'_>, name: &str) -> bool {
    STANDARD_OUTPUTS.contains(&name) && module::loaded(owner.py(), "sys").is_some_and(|sys| sys.is(owner))
}

/// Standard output and error, and their binary layers. A `StringIO` in their place is also data.
pub fn standard_outputs(py: Python<'_>) -> Vec<Object<'_>> {
    let Some(sys) = module::loaded(py, "sys") else { return Vec::new() };
    let streams = STANDARD_OUTPUTS.iter().filter_map(|name| stored(&sys, name));
    streams
        .flat_map(|stream| [stored(&stream, "buffer"), Some(stream)])
        .flatten()
        .filter(|it| !it.is_none() && class::member(&class::of(it), intern!(py, "getvalue")).is_none())
        .collect()
}

/// Whether this method only adds to the container, and tells nothing of what it holds.
pub fn only_adds(container: &Object<'_>, method: &str) -> bool {
    match method {
        "append" | "extend" => {
            container.is_exact_instance_of::<PyList>() || is_from_collections(container, "deque")
        }
        "appendleft" => is_from_collections(container, "deque"),
        "add" => container.is_exact_instance_of::<PySet>(),
        "update" => container.is_exact_instance_of::<PySet>() || is_from_collections(container, "Counter"),
        _ => false,
    }
}

/// Whether `mapping[key] += 1` works for every key.
pub fn is_tally(mapping: &Object<'_>) -> bool {
    let py = mapping.py();
    let makes_numbers =
        |factory: Object<'_>| factory.is(py.get_type::<PyInt>()) || factory.is(py.get_type::<PyFloat>());
    is_from_collections(mapping, "Counter")
        || is_from_collections(mapping, "defaultdict")
            && stored(mapping, "default_factory").is_some_and(makes_numbers)
}

fn is_from_collections(object: &Object<'_>, name: &str) -> bool {
    let class = module::loaded(object.py(), "collections").and_then(|collections| stored(&collections, name));
    class.is_some_and(|class| class.is(class::of(object)))
}
