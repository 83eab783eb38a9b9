//! A function as it runs: its code, defaults and annotations, and all that it reads.

use std::borrow::Cow;

use livescope_live_values::cpython::Analysis;
use livescope_qual_names::QualName;
use livescope_runtime::code::Code;
use livescope_runtime::{ArgName, function};
use pyo3::prelude::*;
use pyo3::types::PyFunction;

use super::CodeContext;
use crate::DependencyKind;
use crate::cpython::classes::{stored_text, text};
use crate::cpython::guard::{Probe, View};
use crate::cpython::walk::values::function::Fields;
use crate::cpython::walk::{Object, Task, Walk, known};
use crate::tag::Tag;

impl<'py> Walk<'_, 'py> {
    /// `first` is the first argument, if it is known.
    pub(crate) fn code(
        &mut self,
        function: &Bound<'py, PyFunction>,
        first: Option<&Object<'py>>,
        is_describer: bool,
    ) -> PyResult<()> {
        let fields = self.fields(function)?;
        let code = Code::cast(fields.code.clone())?;
        if !is_describer && self.guard.is_on {
            self.begin_definition(stored_text(function, "__qualname__").unwrap_or_default());
        }
        self.key.tag(Tag::Code);
        if self.derived_code(&code, &fields)? {
            return Ok(());
        }
        let analysis = Analysis::of_bytecode(&fields.code)?;
        self.put_code(&fields.code, &analysis)?;
        if !analysis.details().is_understood {
            self.opaque("bytecode that no compiler of this Python makes");
        }
        let positional = code.parameters().positional;
        let context = CodeContext {
            globals: function::globals(function).cast_into()?,
            builtins: function::builtins(function),
            owner: function.clone().into_any(),
            cells: code.free_variables().iter().filter_map(text).zip(0..).collect(),
            first: first.map(|first| (positional.first().map(ArgName::to_string), first.clone())),
            is_describer,
        };
        let ignore = with_private_names(&self.options.ignore, &code);
        self.reads(&analysis, &context, &ignore)?;
        self.defaults(&fields, positional, &ignore)?;
        self.annotations(function, fields.annotations, &context)?;
        if let Some(inner) = livescope_inspect_compat::cpython::peel(function)? {
            self.field(function, "__wrapped__");
            self.put(&inner.inner)?;
        }
        Ok(())
    }

    /// Writes code that a library has generated from what counts anyway, and says whether it is that.
    fn derived_code(&mut self, code: &Code<'py>, fields: &Fields<'py>) -> PyResult<bool> {
        let Some((maker, names)) = known::derived_code(code) else { return Ok(false) };
        let default = |name: &&str| {
            let name = self.identifier(name);
            self.guard.one(fields.keyword_defaults.as_ref()?, Probe::Entry(&name))
        };
        let Some(inputs) = names.iter().map(default).collect::<Option<Vec<_>>>() else { return Ok(false) };
        let release = self.libraries.of_name(maker).unwrap_or_default();
        self.key.library_name(&release, maker);
        inputs.iter().try_for_each(|input| self.put(input)).map(|()| true)
    }

    fn defaults(
        &mut self,
        fields: &Fields<'py>,
        positional: &[ArgName<'py>],
        ignore: &[QualName],
    ) -> PyResult<()> {
        let values =
            fields.defaults.as_ref().map(|defaults| self.view(defaults, View::Tuple)).unwrap_or_default();
        let mut defaults: Vec<_> =
            positional.iter().rev().map(ArgName::to_string).zip(values.into_iter().rev()).collect();
        defaults.reverse();
        let entries = fields
            .keyword_defaults
            .as_ref()
            .map(|defaults| self.view(defaults, View::Dict))
            .unwrap_or_default();
        defaults.extend(entries.chunks_exact(2).filter_map(|pair| Some((text(&pair[0])?, pair[1].clone()))));
        defaults.retain(|(name, _)| !ignore.contains(&QualName::symbol(name)));
        for (name, value) in defaults {
            self.depend(name, DependencyKind::Default, Task::Value(value))?;
        }
        Ok(())
    }
}

/// The names, and each again as the compiler stores it in this code: `self.__x` is `self._K__x` in `class K`.
fn with_private_names<'a>(names: &'a [QualName], code: &Code<'_>) -> Cow<'a, [QualName]> {
    let mut all = Cow::Borrowed(names);
    for written in names.iter().map(QualName::to_string).filter(|written| written.contains("__")) {
        // The qualified name does not say which of its parts is the class.
        for class in code.qualified_name().to_string_lossy().split('.') {
            let mangle = |part: &str| match part.starts_with("__") && !part.ends_with("__") {
                true => format!("_{}{part}", class.trim_start_matches('_')),
                false => part.to_owned(),
            };
            let mangled = written.split('.').map(mangle).collect::<Vec<_>>().join(".");
            all.to_mut().extend(mangled.parse());
        }
    }
    all
}
