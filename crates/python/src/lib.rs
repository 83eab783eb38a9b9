//! The extension module. It only adapts: the work is done in the other crates.

mod activity;
mod anno;
mod cache;
mod command;
mod convert;
mod decorator;
mod dependency;
mod flow;
mod inspect;
mod live_values;
mod memory;
mod namespace;
mod observe;
mod parser;
mod plain_object;
mod qual_names;
mod rebuild;
mod reference;
mod resolution;
mod snapshot;
mod source;
mod tree;

use livescope_runtime::Exception;
use pyo3::prelude::*;

/// Parsing makes many small, short-lived objects. Python's own memory is not affected.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

mod errors {
    use super::*;

    pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
        for exception in Exception::ALL {
            let class = exception.class(module.py())?;
            module.add(class.name()?, class)?;
        }
        Ok(())
    }
}

type Register = fn(&Bound<'_, PyModule>) -> PyResult<()>;

/// Each becomes `livescope._native.<name>`, which a thin Python file re-exports.
const SUBMODULES: &[(&str, Register)] = &[
    ("activity", activity::register),
    ("anno", anno::register),
    ("cache", cache::register),
    ("command", command::register),
    ("convert", convert::register),
    ("decorator", decorator::register),
    ("errors", errors::register),
    ("flow", flow::register),
    ("inspect", inspect::register),
    ("live_values", live_values::register),
    ("memory", memory::register),
    ("namespace", namespace::register),
    ("observe", observe::register),
    ("parser", parser::register),
    ("qual_names", qual_names::register),
    ("resolution", resolution::register),
    ("snapshot", snapshot::register),
    ("source", source::register),
];

/// PyO3 makes these on first use, under a lock that a fork on another thread would leave held in the child.
fn prepare_lazy_objects(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    py.get_type::<pyo3::panic::PanicException>().module()?;
    py.get_type::<activity::Findings>();
    py.get_type::<reference::Shared>();
    py.get_type::<anno::Pending>();
    py.get_type::<anno::SharedAnalysis>();
    livescope::cache::cpython::Buckets::default().bucket(module).map(drop)
}

#[pymodule(gil_used = false)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    livescope_runtime::require_main_interpreter(py)?;
    prepare_lazy_objects(module)?;
    let loaded = py.import("sys")?.getattr("modules")?;
    for (name, register) in SUBMODULES {
        let full_name = format!("livescope._native.{name}");
        let submodule = PyModule::new(py, &full_name)?;
        register(&submodule)?;
        module.add(*name, &submodule)?;
        loaded.set_item(full_name, submodule)?;
    }
    Ok(())
}
