//! One call: its key parts, its specs, and the arguments that the compiled code gets.

use std::borrow::Cow;

use livescope_runtime::unless_raised;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};
use smallvec::SmallVec;

use super::describers::Describers;
use super::describing::Describing;
use super::parameters::{Parameter, Parameters};
use crate::cpython::Object;
use crate::cpython::key::KeyParts;
use crate::cpython::vectorcall::{self, Arguments};

#[derive(Default)]
pub(super) struct BoundCall<'a, 'py> {
    pub parts: KeyParts<'py>,
    /// The arguments that are not static, in the order of the parameters.
    passed: SmallVec<[Object<'py>; 8]>,
    /// In place of those, the call's own arguments, if they are just the same.
    passed_as_given: Option<&'a [Object<'py>]>,
    /// What `**kwargs` collected, unless it is static.
    passed_by_name: Option<Bound<'py, PyDict>>,
}

/// What only a miss needs to know about a call.
pub(super) struct Specs<'py> {
    pub by_name: Bound<'py, PyDict>,
    /// The indices of the key parts that are static arguments.
    pub static_parts: Vec<usize>,
}

impl<'py> Specs<'py> {
    pub fn new(py: Python<'py>) -> Self {
        Self { by_name: PyDict::new(py), static_parts: Vec::new() }
    }
}

impl<'a, 'py> BoundCall<'a, 'py> {
    /// Binds the arguments as the function would, and fills in `specs` if they are wanted.
    #[inline(always)]
    pub fn bind(
        &mut self,
        py: Python<'py>,
        parameters: &Parameters,
        describers: &Describers,
        arguments: Arguments<'a, 'py>,
        mut specs: Option<&mut Specs<'py>>,
    ) -> PyResult<()> {
        if !arguments.names.is_empty() || Some(arguments.positional.len()) != parameters.plain_count {
            return self.bind_any(py, parameters, describers, arguments, specs);
        }
        if parameters.has_static {
            let mut pairs = parameters.named.iter().zip(arguments.positional);
            return pairs.try_for_each(|(parameter, value)| {
                self.add_named(parameter, value, describers, specs.as_deref_mut())
            });
        }
        self.passed_as_given = Some(arguments.positional);
        for (parameter, value) in parameters.named.iter().zip(arguments.positional) {
            let spec = self.add(parameter, value, describers, specs.as_deref_mut())?;
            specs.iter().try_for_each(|specs| specs.by_name.set_item(&parameter.name, &spec))?;
        }
        Ok(())
    }

    /// The same for a call that has keywords, defaults or stars.
    fn bind_any(
        &mut self,
        py: Python<'py>,
        parameters: &Parameters,
        describers: &Describers,
        arguments: Arguments<'_, 'py>,
        mut specs: Option<&mut Specs<'py>>,
    ) -> PyResult<()> {
        let mut names = SmallVec::<[Cow<'_, str>; 8]>::new();
        for name in arguments.names {
            names.push(name.cast::<PyString>()?.to_cow()?);
        }
        let default = |index: usize| Some(parameters.named[index].default.as_ref()?.bind(py));
        let mut binding = parameters
            .signature()
            .bind(arguments.positional, names.iter().zip(arguments.values), default)
            .map_err(|fault| PyTypeError::new_err(format!("{}() {fault}", parameters.owner)))?;
        let mut keywords = std::mem::take(&mut binding.extra_keywords);
        let mut named = parameters.named.iter().zip(binding.values());
        for (parameter, value) in named.by_ref().take(parameters.positional_count) {
            self.add_named(parameter, value, describers, specs.as_deref_mut())?;
        }
        if let Some(parameter) = &parameters.varargs {
            self.parts.push_number(py, binding.extra_positional.len() as isize);
            let mut each = Vec::new();
            for &value in &binding.extra_positional {
                each.extend(self.add(parameter, value, describers, specs.as_deref_mut())?);
                self.passed.extend((!parameter.is_static).then(|| value.clone()));
            }
            if let Some(specs) = &specs {
                specs.by_name.set_item(&parameter.name, PyTuple::new(py, each)?)?;
            }
        }
        for (parameter, value) in named {
            self.add_named(parameter, value, describers, specs.as_deref_mut())?;
        }
        if let Some(parameter) = &parameters.varkw {
            if !parameter.is_static && !keywords.is_empty() {
                let passed = self.passed_by_name.insert(PyDict::new(py));
                keywords.iter().try_for_each(|(name, value)| passed.set_item(name, value))?;
            }
            keywords.sort_unstable_by_key(|&(name, _)| name);
            let each = specs.is_some().then(|| PyDict::new(py));
            for (name, value) in keywords {
                self.parts.push(PyString::new(py, name).into_any());
                let spec = self.add(parameter, value, describers, specs.as_deref_mut())?;
                each.iter().try_for_each(|each| each.set_item(name, &spec))?;
            }
            specs.iter().try_for_each(|specs| specs.by_name.set_item(&parameter.name, &each))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn add_named(
        &mut self,
        parameter: &Parameter,
        value: &Object<'py>,
        describers: &Describers,
        mut specs: Option<&mut Specs<'py>>,
    ) -> PyResult<()> {
        let spec = self.add(parameter, value, describers, specs.as_deref_mut())?;
        if !parameter.is_static {
            self.passed.push(value.clone());
        }
        specs.map_or(Ok(()), |specs| specs.by_name.set_item(&parameter.name, spec))
    }

    /// Adds the key parts of one argument. Returns its spec if specs are wanted.
    #[inline(always)]
    fn add(
        &mut self,
        parameter: &Parameter,
        value: &Object<'py>,
        describers: &Describers,
        specs: Option<&mut Specs<'py>>,
    ) -> PyResult<Option<Object<'py>>> {
        let start = self.parts.values.len();
        let spec = if parameter.is_static {
            self.parts.push(value.clone());
            specs.is_some().then(|| value.clone())
        } else {
            Describing { describers, parts: &mut self.parts, wants_spec: specs.is_some() }.argument(value)?
        };
        if let Some(specs) = specs {
            specs.static_parts.extend(parameter.is_static.then_some(start));
            require_hashable(&self.parts.values[start..], parameter)?;
        }
        Ok(spec)
    }

    #[inline]
    pub fn pass_to(&self, compiled: &Object<'py>) -> PyResult<Object<'py>> {
        match &self.passed_by_name {
            None => vectorcall::call(compiled, self.passed_as_given.unwrap_or(&self.passed)),
            Some(keywords) => compiled.call(PyTuple::new(compiled.py(), &self.passed)?, Some(keywords)),
        }
    }
}

#[cold]
fn require_hashable(parts: &[Object<'_>], parameter: &Parameter) -> PyResult<()> {
    for part in parts.iter().filter(|part| !part.is_instance_of::<PyType>()) {
        let (py, Err(error)) = (part.py(), part.hash()) else { continue };
        if !error.is_instance_of::<PyTypeError>(py) {
            return Err(error);
        }
        let what = if parameter.is_static { "the static argument" } else { "what describe gives for" };
        let cause = error.value(py).str()?;
        let message = format!("{what} '{}' must be hashable: {}", parameter.name, cause.to_string_lossy());
        return Err(PyTypeError::new_err(message));
    }
    Ok(())
}

/// `x: float, BLOCK: 8`
pub(super) fn summary(specs: &Bound<'_, PyDict>) -> PyResult<String> {
    const MAX_CHARACTERS: usize = 100;
    let mut shown = Vec::new();
    for (name, spec) in specs {
        let text = spec.cast::<PyType>().map_or_else(|_| spec.repr(), |class| class.qualname());
        let text = unless_raised(specs.py(), text)?
            .map_or_else(|| "?".into(), |text| text.to_string_lossy().into_owned());
        let cut = if text.chars().count() > MAX_CHARACTERS { "..." } else { "" };
        shown.push(format!("{name}: {text:.MAX_CHARACTERS$}{cut}"));
    }
    Ok(if shown.is_empty() { "no arguments".into() } else { shown.join(", ") })
}
