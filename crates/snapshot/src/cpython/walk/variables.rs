//! Environment variables: one by name, all of them, or those that a settings class reads.
//!
//! ```python
//! os.getenv("LEVEL")  # that variable, or its absence
//! os.getenv(name)     # all of them, but for those that the shell sets for itself
//! Settings()          # those that its fields are filled from
//! OpenAI()            # those that its `__init__` names
//! ```

use std::collections::BTreeSet;

use livescope_activity::{Key, ReadId, Step};
use livescope_bytecode::{Argument, Callee};
use livescope_live_values::cpython::Analysis;
use livescope_qual_names::QualName;
use livescope_runtime::{class, function, intern, unless_raised};
use livescope_syntax::Constant;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFunction, PyString, PyType};

use super::names::lookup::LookedUp;
use super::values::layout::Contents;
use super::{Object, PartName, Task, Walk, known};
use crate::DependencyKind;
use crate::cpython::classes::text;
use crate::cpython::guard::View;

impl<'py> Walk<'_, 'py> {
    /// `os.environ`, which a test may have replaced by a plain dictionary.
    pub(super) fn environ(&mut self) -> Option<Object<'py>> {
        let (os, name) = (self.libraries.namespace_of("os")?, self.identifier("environ"));
        self.guard.global(&os, &name)
    }

    /// The names and values in `os.environ` or the like, sorted.
    fn variables(&mut self, environ: &Object<'py>) -> Vec<(String, Object<'py>)> {
        let data = self.field(environ, "_data").unwrap_or_else(|| environ.clone());
        let name = |key: &Object<'py>| match key.cast::<PyBytes>() {
            Ok(bytes) => bytes.as_bytes().escape_ascii().to_string(),
            Err(_) => text(key).unwrap_or_default(),
        };
        let entries = self.view(&data, View::Dict);
        let mut variables: Vec<_> =
            entries.chunks_exact(2).map(|pair| (name(&pair[0]), pair[1].clone())).collect();
        variables.sort_by(|(first, _), (second, _)| first.cmp(second));
        variables
    }

    /// `os.environ` as a whole value.
    pub(super) fn all_variables(&mut self, environ: &Object<'py>) -> PyResult<()> {
        let mut variables = self.variables(environ);
        variables.retain(|(name, _)| !known::is_shell_variable(name) && !self.is_variable_ignored(name));
        self.key.number(variables.len());
        variables
            .iter()
            .try_for_each(|(name, value)| self.put_part(PartName::Key(&PyString::new(self.py, name)), value))
    }

    fn is_variable_ignored(&self, name: &str) -> bool {
        !self.options.ignore.is_empty() && self.is_ignored(&variable_name(name))
    }

    /// Makes the whole environment a dependency of the running task.
    pub(super) fn depend_on_environment(&mut self) -> PyResult<()> {
        match self.environ().filter(|_| !self.is_ignored(&environ_name())) {
            Some(environ) => {
                self.depend_as_value("os.environ".into(), DependencyKind::Global, Task::Value(environ))
            }
            None => Ok(()),
        }
    }

    /// Counts the variables that a library's function, or the constructor of its class, names in its own code.
    pub(super) fn variables_named_by(&mut self, callable: &Object<'py>) -> PyResult<()> {
        let py = self.py;
        let entries = match callable.cast::<PyType>() {
            Ok(class) if class::is_immutable(class) || self.layout(class).contents == Contents::Output => {
                return Ok(());
            }
            Ok(class) => {
                [intern!(py, "__init__"), intern!(py, "__post_init__")].map(|name| class::member(class, name))
            }
            Err(_) => [Some(callable.clone()), None],
        };
        let mut names = BTreeSet::new();
        for entry in entries.into_iter().flatten().filter_map(|it| it.cast_into::<PyFunction>().ok()) {
            let wrapped = function::attribute(&entry, intern!(py, "__wrapped__"))?;
            for function in wrapped.and_then(|it| it.cast_into().ok()).into_iter().chain([entry]) {
                names.extend(variables_named_in(&function)?);
            }
        }
        for name in names {
            if known::is_shell_variable(&name) || self.is_variable_ignored(&name) {
                continue;
            }
            let Some(environ) = self.environ() else { break };
            let task = match self.item(&environ, &PyString::new(py, &name))? {
                LookedUp::Value(value) => Task::Value(value),
                LookedUp::Note(words) => Task::Note(words),
                _ => return self.depend_on_environment(),
            };
            self.depend_as_value(variable_name(&name).to_string(), DependencyKind::Global, task)?;
        }
        Ok(())
    }

    /// What making an instance of the class reads, if it is a settings class.
    pub(super) fn settings_sources(&mut self, class: &Bound<'py, PyType>) -> PyResult<()> {
        if !known::is_settings_class(class) {
            return Ok(());
        }
        let Some(sources) = unless_raised(self.py, known::settings_sources(class))? else {
            return self.depend_on_environment();
        };
        let variables = self.environ().map(|environ| self.variables(&environ)).unwrap_or_default();
        for (name, value) in variables {
            if sources.has(&name) && !self.is_variable_ignored(&name) {
                self.depend_as_value(
                    variable_name(&name).to_string(),
                    DependencyKind::Global,
                    Task::Value(value),
                )?;
            }
        }
        let owner = class::qualname(class);
        for file in &sources.files {
            // Reading a pipe would take its contents from the program, or never end.
            if file.exists() && !file.is_file() {
                self.opaque(format!("the env_file of {owner}"));
                continue;
            }
            let contents = std::fs::read(file).unwrap_or_default();
            if memchr::memmem::find(&contents, b"${").is_some() {
                self.depend_on_environment()?;
            }
            let contents = PyBytes::new(self.py, &contents).into_any();
            self.depend_as_value(
                format!("env_file {}", file.display()),
                DependencyKind::Member,
                Task::Value(contents),
            )?;
            self.unwatched(format!("the env_file of {owner}"));
        }
        sources.unseen.into_iter().for_each(|option| self.opaque(format!("the {option} of {owner}")));
        Ok(())
    }
}

pub(super) fn environ_name() -> QualName {
    QualName::symbol("os").attribute("environ")
}

/// `os.environ['NAME']`
fn variable_name(name: &str) -> QualName {
    environ_name().item(QualName::literal(Constant::Str(name.as_bytes().into())))
}

/// The literal keys of `getenv(...)`, `environ.get(...)`, `environ[...]` and `... in environ`, going by those names.
fn variables_named_in(function: &Bound<'_, PyFunction>) -> PyResult<Vec<String>> {
    let (py, code) = (function.py(), function::code(function)?);
    if !code.names().iter().any(|name| name.is(intern!(py, "environ")) || name.is(intern!(py, "getenv"))) {
        return Ok(Vec::new());
    }
    let analysis = Analysis::of_bytecode(code.object())?;
    let (reads, details) = (analysis.reads(), analysis.details());
    let is_named = |read: ReadId, expected: &str| match reads[read].step {
        Step::Variable(variable) => &reads.symbols()[reads[variable].name] == expected,
        Step::Attribute { name, .. } => &reads.symbols()[name] == expected,
        _ => false,
    };
    let is_getter = |read| {
        is_named(read, "getenv")
            || is_named(read, "get") && reads[read].step.base().is_some_and(|base| is_named(base, "environ"))
    };
    let calls =
        details.calls.iter().filter(|call| matches!(call.callee, Callee::Read(read) if is_getter(read)));
    let tests = details.memberships.iter().filter(|test| is_named(test.container, "environ"));
    let items = reads.iter().filter_map(|(_, read)| match read.step {
        Step::Item { base, key: Key::Literal(key) } if is_named(base, "environ") => {
            Some(Argument::Literal(key))
        }
        _ => None,
    });
    let keys = calls
        .filter_map(|call| call.arguments.first().copied())
        .chain(tests.map(|test| test.key))
        .chain(items);
    let name = |key| match key {
        Argument::Literal(key) => text(&reads.names().literal(key).to_object(py).ok()?),
        _ => None,
    };
    Ok(keys.filter_map(name).collect())
}
