//! A function as it runs: its code, defaults and annotations, and all that it reads.

use livescope_live_values::cpython::Analysis;
use livescope_qual_names::QualName;
use livescope_runtime::intern;
use pyo3::prelude::*;
use pyo3::types::PyFunction;

use super::CodeContext;
use crate::DependencyKind;
use crate::cpython::classes::{stored_text, text};
use crate::cpython::guard::View;
use crate::cpython::walk::values::code;
use crate::cpython::walk::values::function::Fields;
use crate::cpython::walk::{Object, Task, Walk};
use crate::tag::Tag;

impl<'py> Walk<'_, 'py> {
    /// `first` is the first argument, if it is known.
    pub(crate) fn code(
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
            self.begin_definition(stored_text(function, "__qualname__").unwrap_or_default());
        }
        if self.key.is_on() {
            self.key.tag(Tag::Code);
            self.key.digest(match analysis.tree() {
                Some(tree) => code::tree_digest(&fields.code, tree, analysis.private_class())?,
                None => code::bytecode_digest(&fields.code)?,
            });
        }
        let mut positional: Vec<String> = fields.code.getattr(intern!(py, "co_varnames"))?.extract()?;
        positional.truncate(fields.code.getattr(intern!(py, "co_argcount"))?.extract()?);
        let free: Vec<String> = fields.code.getattr(intern!(py, "co_freevars"))?.extract()?;
        let context = CodeContext {
            globals: function.getattr(intern!(py, "__globals__"))?.cast_into()?,
            builtins: function.getattr(intern!(py, "__builtins__"))?,
            owner: function.clone().into_any(),
            cells: free.into_iter().zip(0..).collect(),
            first: first.map(|first| (positional.first().cloned(), first.clone())),
            is_describer,
        };
        self.reads(&analysis, &context)?;
        self.defaults(&fields, &positional)?;
        self.annotations(function, fields.annotations, &context)?;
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
