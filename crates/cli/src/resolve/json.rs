//! Every reference of a function, on one line of JSON.

use livescope::live_values::Reason;
use livescope::live_values::cpython::{Reference, Resolution};
use pyo3::prelude::*;
use serde::Serialize;

use crate::text::{json, lossy};
use crate::values::{location, type_name};

#[derive(Serialize)]
struct Function {
    function: String,
    file: String,
    line: u32,
    references: Vec<JsonReference>,
}

#[derive(Serialize)]
struct JsonReference {
    name: String,
    line: u32,
    column: u32,
    kind: &'static str,
    resolved: bool,
    fqn: Option<Vec<String>>,
    reason: Option<&'static str>,
    r#type: Option<String>,
}

pub fn line(py: Python<'_>, resolution: &Resolution) -> PyResult<String> {
    let function = resolution.function(py);
    let (file, line) = location(function)?;
    let references =
        resolution.references().map(|reference| entry(py, reference)).collect::<PyResult<_>>()?;
    Ok(json(&Function { function: lossy(function.getattr("__qualname__")?.cast()?), file, line, references }))
}

fn entry(py: Python<'_>, reference: Reference<'_>) -> PyResult<JsonReference> {
    Ok(JsonReference {
        name: reference.name().to_string(),
        line: reference.position().line,
        column: reference.position().column,
        kind: reference.kind().as_str(),
        resolved: reference.value().is_some(),
        fqn: reference.fqn(py)?,
        reason: reference.reason().map(Reason::as_str),
        r#type: reference.value().map(|value| type_name(value.bind(py))).transpose()?,
    })
}
