//! Standard output and error. What is written to them is no input to a result.

use livescope_runtime::{class, intern, module};
use pyo3::prelude::*;

use crate::cpython::classes::stored;
use crate::cpython::walk::Object;

const STANDARD_OUTPUTS: [&str; 4] = ["stdout", "stderr", "__stdout__", "__stderr__"];

/// Whether `owner.name` is standard output or error, whatever stands in for that at the moment.
pub(crate) fn names_standard_output(owner: &Object<'_>, name: &str) -> bool {
    STANDARD_OUTPUTS.contains(&name) && module::loaded(owner.py(), "sys").is_some_and(|sys| sys.is(owner))
}

/// Standard output and error, and their binary layers. A `StringIO` in their place is also data.
pub(crate) fn standard_outputs(py: Python<'_>) -> Vec<Object<'_>> {
    let Some(sys) = module::loaded(py, "sys") else { return Vec::new() };
    let streams = STANDARD_OUTPUTS.iter().filter_map(|name| stored(&sys, name));
    streams
        .flat_map(|stream| [stored(&stream, "buffer"), Some(stream)])
        .flatten()
        .filter(|it| !it.is_none() && class::member(&class::of(it), intern!(py, "getvalue")).is_none())
        .collect()
}
