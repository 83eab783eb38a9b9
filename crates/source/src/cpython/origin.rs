//! The file and module that a code object claims to come from.

use livescope_runtime::code::Code;
use livescope_runtime::{dict, function, intern, module};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyModule, PyString};

/// A file name, and the module that it was run in.
pub(super) struct Origin<'py> {
    pub file: Bound<'py, PyString>,
    globals: Option<Bound<'py, PyDict>>,
    /// The interactive prompt registers its input by code object.
    pub code: Option<Code<'py>>,
}

impl<'py> Origin<'py> {
    pub fn of_function(function: &Bound<'py, PyFunction>, code: &Code<'py>) -> PyResult<Self> {
        Self::of_code(code, function::globals(function).cast_into().ok())
    }

    /// With no `globals`, it takes those of the loaded module that has the code's file.
    pub fn of_code(code: &Code<'py>, globals: Option<Bound<'py, PyDict>>) -> PyResult<Self> {
        let file = code.file_name()?;
        let globals = globals.or_else(|| module_with_file(&file));
        let mut origin = Self { file, globals, code: Some(code.clone()) };
        if origin.file.to_str().is_ok_and(|name| name.starts_with("<frozen ")) {
            origin.file = origin.module_file().unwrap_or(origin.file);
        }
        Ok(origin)
    }

    pub fn of_module(module: &Bound<'py, PyModule>) -> Option<Self> {
        let globals = module.dict();
        Some(Self { file: file_in(&globals)?, globals: Some(globals), code: None })
    }

    /// The module's own file, whatever file the code names.
    pub fn at_module_file(&self) -> Option<Self> {
        Some(Self { file: self.module_file()?, globals: self.globals.clone(), code: None })
    }

    pub fn py(&self) -> Python<'py> {
        self.file.py()
    }

    pub fn is_file(&self, file: &Bound<'py, PyString>) -> bool {
        file.to_string_lossy() == self.file.to_string_lossy()
    }

    /// A global that is set, and is not `None`.
    pub fn global(&self, name: &Bound<'py, PyString>) -> Option<Bound<'py, PyAny>> {
        self.globals.as_ref()?.get_item(name).ok()?.filter(|value| !value.is_none())
    }

    pub fn spec(&self) -> Option<Bound<'py, PyAny>> {
        self.global(intern!(self.py(), "__spec__"))
    }

    /// The loader of the module, if this is the module's own file.
    pub fn loader(&self) -> Option<Bound<'py, PyAny>> {
        self.module_file().filter(|file| self.is_file(file))?;
        self.global(intern!(self.py(), "__loader__"))
    }

    fn module_file(&self) -> Option<Bound<'py, PyString>> {
        file_in(self.globals.as_ref()?)
    }
}

fn file_in<'py>(globals: &Bound<'py, PyDict>) -> Option<Bound<'py, PyString>> {
    globals.get_item(intern!(globals.py(), "__file__")).ok()??.cast_into().ok()
}

fn module_with_file<'py>(file: &Bound<'py, PyString>) -> Option<Bound<'py, PyDict>> {
    let (py, file) = (file.py(), file.to_string_lossy());
    let globals_of = |module: Bound<'py, PyAny>| Some(module.cast::<PyModule>().ok()?.dict());
    if let Some(name) = file.strip_prefix("<frozen ").and_then(|name| name.strip_suffix('>')) {
        return globals_of(module::loaded(py, name)?);
    }
    dict::entries(&module::all(py))
        .filter_map(|(_, module)| globals_of(module))
        .find(|globals| file_in(globals).is_some_and(|own| own.to_string_lossy() == file))
}
