//! Functions written in Python.

use livescope_live_values::cpython::Analysis;
use livescope_qual_names::QualName;
use livescope_runtime::intern;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction};

use super::reads::Frame;
use super::{Object, Task, Walk, code};
use crate::DependencyKind;
use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::classes::{stored_text, text};
use crate::cpython::guard::{Address, FUNCTION_FIELDS, Probe, View};
use crate::cpython::library::Release;
use crate::cpython::unless_raised;

/// The attributes of a function that can be replaced, as they were at one moment.
struct Fields<'py> {
    code: Object<'py>,
    defaults: Option<Object<'py>>,
    keyword_defaults: Option<Object<'py>>,
    /// `None` if they are computed on demand, and that fails.
    annotations: Option<Object<'py>>,
    name: Option<Object<'py>>,
}

impl<'py> Walk<'_, 'py> {
    /// A function as a value: whoever has it can also read its attributes.
    pub(super) fn function(&mut self, function: &Bound<'py, PyFunction>) -> PyResult<()> {
        if !self.entered.contains(&Address::of(function))
            && let Some(release) = self.libraries.of_function(function)
            && self.library_function(function, &release)?
        {
            return Ok(());
        }
        self.has_identity();
        self.out.field(b'F', &[]);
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
            self.named(&release, &name);
            self.out.text(&definition);
            return Ok(true);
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
        self.named(release, &name);
        self.out.digest(code::bytecode_digest(&fields.code)?);
        // Its cells hold a cache of the dispatch.
        if name == "functools.singledispatch.<locals>.wrapper" {
            let registry = self.field(function, "registry");
            self.put_optional(registry)?;
            for made_with_it in ["register", "dispatch", "registry", "_clear_cache"] {
                self.ignore_attribute(function, made_with_it);
            }
            return self.function_attributes(function).map(|()| true);
        }
        self.put_optional(fields.defaults)?;
        self.put_optional(fields.keyword_defaults)?;
        for index in 0..code.getattr(intern!(py, "co_freevars"))?.len()? {
            let value = self.seen.one(function, Probe::Cell(index));
            self.put_optional(value)?;
        }
        self.function_attributes(function).map(|()| true)
    }

    fn function_attributes(&mut self, function: &Bound<'py, PyFunction>) -> PyResult<()> {
        let entries = self.own_attributes(function, Bookkeeping::Wrapper);
        self.put_entries(&entries)
    }

    fn fields(&mut self, function: &Bound<'py, PyFunction>) -> PyResult<Fields<'py>> {
        let mut values = [const { None }; 5];
        for (value, name) in values.iter_mut().zip(FUNCTION_FIELDS) {
            *value = unless_raised(self.py, function.getattr(self.identifier(name).cast()?))?
                .filter(|it| !it.is_none());
        }
        // A default may be the receiver, so a loose guard has to find the defaults rather than own them.
        for (name, defaults) in FUNCTION_FIELDS.iter().zip(&values).skip(1).take(2) {
            if let Some(defaults) = defaults.as_ref().filter(|_| self.seen.is_loose) {
                self.field(function, name);
                self.seen.one(defaults, Probe::Class);
            }
        }
        self.seen.function(function, &values);
        let [code, defaults, keyword_defaults, annotations, name] = values;
        let code = code.ok_or_else(|| PyRuntimeError::new_err("the function's code cannot be read"))?;
        Ok(Fields { code, defaults, keyword_defaults, annotations, name })
    }

    /// A function as it runs: its code, defaults and annotations, and all that it reads.
    pub(super) fn code(
        &mut self,
        function: &Bound<'py, PyFunction>,
        first: Option<&Object<'py>>,
        is_describer: bool,
    ) -> PyResult<()> {
        let py = self.py;
        let (fields, analysis) = loop {
            let (fields, analysis) = (self.fields(function)?, Analysis::of(function)?);
            if function.getattr(intern!(py, "__code__"))?.is(&fields.code) {
                break (fields, analysis);
            }
        };
        if !is_describer {
            self.is_owner(stored_text(function, "__qualname__").unwrap_or_default());
        }
        if !self.here.is_hidden {
            self.out.field(b'C', &[]);
            self.out.digest(match analysis.tree() {
                Some(tree) => code::tree_digest(&fields.code, tree, analysis.private_class())?,
                None => code::bytecode_digest(&fields.code)?,
            });
        }
        let mut positional: Vec<String> = fields.code.getattr(intern!(py, "co_varnames"))?.extract()?;
        positional.truncate(fields.code.getattr(intern!(py, "co_argcount"))?.extract()?);
        let free: Vec<String> = fields.code.getattr(intern!(py, "co_freevars"))?.extract()?;
        let frame = Frame {
            globals: function.getattr(intern!(py, "__globals__"))?.cast_into()?,
            builtins: function.getattr(intern!(py, "__builtins__"))?,
            owner: function.clone().into_any(),
            cells: free.into_iter().zip(0..).collect(),
            first: first.map(|first| (positional.first().cloned(), first.clone())),
            is_describer,
        };
        self.reads(&analysis, &frame)?;
        self.defaults(&fields, &positional)?;
        self.annotations(function, fields.annotations, &frame)?;
        if let Some(inner) = livescope_inspect_compat::cpython::peel(function)? {
            self.field(function, "__wrapped__");
            self.put(&inner.inner)?;
        }
        Ok(())
    }

    fn defaults(&mut self, fields: &Fields<'py>, positional: &[String]) -> PyResult<()> {
        let values =
            fields.defaults.as_ref().map(|defaults| self.view(defaults, View::Tuple)).unwrap_or_default();
        let mut defaults: Vec<_> = positional.iter().rev().cloned().zip(values.into_iter().rev()).collect();
        defaults.reverse();
        let entries = fields
            .keyword_defaults
            .as_ref()
            .map(|defaults| self.view(defaults, View::Dict))
            .unwrap_or_default();
        defaults.extend(entries.chunks_exact(2).filter_map(|pair| Some((text(&pair[0])?, pair[1].clone()))));
        defaults.retain(|(name, _)| !self.is_ignored(&QualName::symbol(name)));
        for (name, value) in defaults {
            self.depend(name, DependencyKind::Default, Task::Value(value))?;
        }
        Ok(())
    }
}
