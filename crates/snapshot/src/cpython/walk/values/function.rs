//! Functions written in Python.

use livescope_live_values::cpython::Analysis;
use livescope_runtime::intern;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction};

use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::classes::{stored_text, text};
use crate::cpython::guard::{Address, Probe};
use crate::cpython::library::Release;
use crate::cpython::unless_raised;
use crate::cpython::walk::left_out::LeftOut;
use crate::cpython::walk::{Object, Task, Walk, known};
use crate::tag::Tag;

/// The attributes of a function that can be replaced, as they were at one moment.
pub(crate) struct Fields<'py> {
    pub code: Object<'py>,
    pub defaults: Option<Object<'py>>,
    pub keyword_defaults: Option<Object<'py>>,
    /// `None` if they are computed on demand, and that fails.
    pub annotations: Option<Object<'py>>,
    name: Option<Object<'py>>,
}

impl<'py> Walk<'_, 'py> {
    /// A function as a value: whoever has it can also read its attributes.
    pub(crate) fn function(&mut self, function: &Bound<'py, PyFunction>) -> PyResult<()> {
        if !self.entered.contains_key(&Address::of(function))
            && let Some(release) = self.libraries.of_function(function)
            && self.library_function(function, &release)?
        {
            return Ok(());
        }
        self.key.give_identity();
        self.key.tag(Tag::Function);
        self.note_left_out(LeftOut::Titles);
        let name = self.fields(function)?.name;
        self.put_optional(name)?;
        self.link(Task::Code(function.clone(), None));
        self.function_attributes(function)
    }

    /// Writes a function whose globals are a library's. False if the library generated it from text.
    fn library_function(&mut self, function: &Bound<'py, PyFunction>, release: &Release) -> PyResult<bool> {
        let py = self.py;
        let code = function.getattr(intern!(py, "__code__"))?;
        let definition = stored_text(&code, "co_qualname").unwrap_or_default();
        if let Some((release, name)) = self.libraries.export(function, None) {
            self.field(function, "__code__");
            self.key.library_name(&release, &name);
            self.key.text(&definition);
            return self.library_callable(function, &name).map(|()| true);
        }
        if stored_text(&code, "co_filename")
            .is_some_and(|file| file.starts_with('<') && !file.starts_with("<frozen"))
        {
            return Ok(false);
        }
        // It was made at run time, as a decorator's wrapper is, so what it closes over is its settings.
        let fields = self.fields(function)?;
        let module =
            function.getattr(intern!(py, "__globals__"))?.cast_into::<PyDict>()?.get_item("__name__")?;
        let name = format!("{}.{definition}", module.as_ref().and_then(text).unwrap_or_default());
        self.key.library_name(release, &name);
        self.put_code(&fields.code, &*Analysis::of_bytecode(&fields.code)?)?;
        let known::Closure { instead_of_cells, scratch } = known::closure(&name);
        scratch.iter().for_each(|name| self.ignore_attribute(function, name));
        if let Some(name) = instead_of_cells {
            let value = self.field(function, name);
            self.put_optional(value)?;
            return self.function_attributes(function).map(|()| true);
        }
        self.put_optional(fields.defaults)?;
        self.put_optional(fields.keyword_defaults)?;
        for index in 0..code.getattr(intern!(py, "co_freevars"))?.len()? {
            let value = self.guard.one(function, Probe::Cell(index));
            self.put_optional(value)?;
        }
        self.function_attributes(function).map(|()| true)
    }

    /// What comes with a library's function or class, which is called `name`.
    pub(super) fn library_callable(&mut self, callable: &Object<'py>, name: &str) -> PyResult<()> {
        let (module, name) = name.rsplit_once('.').unwrap_or_default();
        self.note_library_module(module);
        if known::reads_any_variable(module, name) {
            self.depend_on_environment()
        } else {
            self.variables_named_by(callable)
        }
    }

    fn function_attributes(&mut self, function: &Bound<'py, PyFunction>) -> PyResult<()> {
        let entries = self.own_attributes(function, Bookkeeping::Wrapper);
        self.put_attributes(&entries)
    }

    pub(crate) fn fields(&mut self, function: &Bound<'py, PyFunction>) -> PyResult<Fields<'py>> {
        let mut values = [const { None }; 5];
        let py = self.py;
        let names = [
            intern!(py, "__code__"),
            intern!(py, "__defaults__"),
            intern!(py, "__kwdefaults__"),
            intern!(py, "__annotations__"),
            intern!(py, "__name__"),
        ];
        for (value, name) in values.iter_mut().zip(names) {
            *value = unless_raised(py, function.getattr(name))?.filter(|it| !it.is_none());
        }
        self.guard.function(function, &values);
        let [code, defaults, keyword_defaults, annotations, name] = values;
        let code = code.ok_or_else(|| PyRuntimeError::new_err("the function's code cannot be read"))?;
        Ok(Fields { code, defaults, keyword_defaults, annotations, name })
    }
}
