//! Declaring decorators, and walking a chain of them.
//!
//! Unlike [`peel`](super::peel), this asks objects with a real `getattr`, as TensorFlow does.

use livescope_runtime::{class, function, intern, method_parts};
use pyo3::exceptions::{PyAssertionError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyString};

use super::chain::CycleCheck;
use super::declared::{is_decorator, stored_target};
use super::standard::{signature_of_spec, standard_signature};

/// A callable taken apart into its declared decorators and what they decorate.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unwrapped<'py> {
    /// The decorators, outermost first.
    pub decorators: Vec<Bound<'py, PyAny>>,
    /// The innermost target.
    pub target: Bound<'py, PyAny>,
}

impl<'py> Unwrapped<'py> {
    /// Follows declared decorators only, not `__wrapped__`. A cycle is a `ValueError`.
    #[inline]
    pub fn of(object: &Bound<'py, PyAny>) -> PyResult<Self> {
        let mut chain = Self { decorators: Vec::new(), target: object.clone() };
        let mut cycles = CycleCheck::default();
        while let Some(decorator) = decorator_of(&chain.target)? {
            cycles.step(&decorator)?;
            // A subclass may inspect itself before it has called `__init__`.
            let target = decorator.getattr_opt(intern!(object.py(), "decorated_target"))?;
            chain.decorators.push(decorator);
            let Some(target) = target else { break };
            chain.target = target;
        }
        Ok(chain)
    }

    /// The argument spec of the outermost decorator that declares one.
    #[inline]
    pub(super) fn declared_spec(&self) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.decorators.iter().find_map(|decorator| spec_of(decorator).transpose()).transpose()
    }
}

/// The decorator that `object` is, or that it carries.
#[inline]
pub(super) fn decorator_of<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let marker = intern!(object.py(), "_tf_decorator");
    let carried = match object.cast::<PyFunction>() {
        Ok(function) => function::attribute(function, marker)?,
        Err(_) if is_decorator(object) => return Ok(Some(object.clone())),
        Err(_) => object.getattr_opt(marker)?,
    };
    // A mock object has every attribute, so check what was found.
    match carried {
        Some(it) if is_decorator(&it) || stored_target(&it)?.is_some() => Ok(Some(it)),
        _ => Ok(None),
    }
}

pub(super) fn spec_of<'py>(decorator: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    Ok(decorator.getattr_opt(intern!(decorator.py(), "decorator_argspec"))?.filter(|spec| !spec.is_none()))
}

/// Fills in a new decorator object: its four fields, and the name, docstring and signature that it shows.
pub fn initialise_decorator<'py>(
    decorator: &Bound<'py, PyAny>,
    name: &Bound<'py, PyAny>,
    target: &Bound<'py, PyAny>,
    doc: &Bound<'py, PyAny>,
    spec: Option<&Bound<'py, PyAny>>,
) -> PyResult<()> {
    let py = decorator.py();
    decorator.setattr(intern!(py, "_decorated_target"), target)?;
    decorator.setattr(intern!(py, "_decorator_name"), name)?;
    decorator.setattr(intern!(py, "_decorator_doc"), doc)?;
    decorator.setattr(intern!(py, "_decorator_argspec"), spec)?;
    copy_attributes(target, decorator, &["__name__", "__qualname__"])?;
    let shown = if doc.is_truthy()? { Some(doc.clone()) } else { target.getattr_opt("__doc__")? };
    let shown = shown.filter(|doc| !doc.is_none());
    decorator.setattr("__doc__", shown.unwrap_or_else(|| PyString::new(py, "").into_any()))?;
    let signature = match spec {
        Some(spec) => signature_of_spec(spec),
        None => match standard_signature(target) {
            Err(error)
                if error.is_instance_of::<PyTypeError>(py) || error.is_instance_of::<PyValueError>(py) =>
            {
                return Ok(());
            }
            signature => signature,
        },
    };
    decorator.setattr("__signature__", signature?)
}

/// Attaches `decorator` to `wrapper`, and copies the target's name and docstring to it.
pub fn attach_decorator<'py>(wrapper: &Bound<'py, PyAny>, decorator: &Bound<'py, PyAny>) -> PyResult<()> {
    let target = decorator.getattr("decorated_target")?;
    let inner = Unwrapped::of(&target)?;
    wrapper.setattr("_tf_decorator", decorator)?;
    copy_attributes(&target, wrapper, &["__name__", "__qualname__", "__module__"])?;
    if let Some(attributes) = target.getattr_opt("__dict__")? {
        let own = wrapper.getattr("__dict__")?;
        for name in attributes.try_iter()?.collect::<PyResult<Vec<_>>>()? {
            if !own.contains(&name)? {
                own.set_item(&name, attributes.get_item(&name)?)?;
            }
        }
    }
    copy_attributes(decorator, wrapper, &["__doc__", "__signature__"])?;
    wrapper.setattr("__wrapped__", &target)?;
    wrapper.setattr("__original_wrapped__", &target)?;

    // An inner decorator of a bound method may show a `self` that callers do not pass.
    if spec_of(decorator)?.is_none()
        && let Some(signature) = decorator.getattr_opt("__signature__")?
        && signature.getattr("parameters")?.contains("self")?
        && let Some(receiver) = inner_receiver(&inner)?
    {
        wrapper.setattr("__self__", receiver)?;
        wrapper.setattr("__signature__", super::standard::without_receiver(&signature)?)?;
    }
    Ok(())
}

/// The receiver of the outermost bound method that a decorator of the chain targets.
pub(super) fn inner_receiver<'py>(chain: &Unwrapped<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
    for decorator in &chain.decorators {
        if let Some(target) = decorator.getattr_opt(intern!(decorator.py(), "decorated_target"))?
            && let Some((_, receiver)) = method_parts(&target)?
        {
            return Ok(Some(receiver));
        }
    }
    Ok(None)
}

fn copy_attributes(from: &Bound<'_, PyAny>, to: &Bound<'_, PyAny>, names: &[&str]) -> PyResult<()> {
    names.iter().try_for_each(|&name| from.getattr_opt(name)?.map_or(Ok(()), |value| to.setattr(name, value)))
}

/// Points the decorator whose target is `previous`, or else the innermost one, at `new`.
///
/// It returns what to call from now on: `decorated`, or `new` if there is no decorator around `previous`.
pub fn rewrap<'py>(
    decorated: &Bound<'py, PyAny>,
    previous: &Bound<'py, PyAny>,
    new: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let chain = Unwrapped::of(decorated)?;
    let Some((innermost, outer)) =
        chain.decorators.split_last().filter(|_| !(decorated.is(previous) && is_decorator(decorated)))
    else {
        return if decorated.is(previous) {
            Ok(new.clone())
        } else {
            Err(PyAssertionError::new_err(
                "the callable has no declared decorator, and is not previous_target",
            ))
        };
    };
    let (mut wrapper, mut chosen) = (decorated.clone(), innermost);
    for decorator in outer {
        let target = decorator.getattr("decorated_target")?;
        if target.is(previous) {
            chosen = decorator;
            break;
        }
        wrapper = target;
    }
    chosen.setattr("decorated_target", new)?;
    if !wrapper.is(chosen) {
        method_parts(&wrapper)?.map_or(wrapper, |(function, _)| function).setattr("__wrapped__", new)?;
    }
    Ok(decorated.clone())
}

/// The first target under `decorator` that overrides the special `method`. `forwarding` is the default
/// implementation, which only passes the call on.
///
/// A loop finds it, so a long or cyclic chain cannot overflow the C stack.
pub fn forwarding_target<'py>(
    decorator: &Bound<'py, PyAny>,
    method: &Bound<'py, PyString>,
    forwarding: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let mut cycles = CycleCheck::default();
    let mut current = decorator.clone();
    loop {
        cycles.step(&current)?;
        current = current.getattr(intern!(decorator.py(), "_decorated_target"))?;
        if !class::member(&current.get_type(), method).is_some_and(|found| found.is(forwarding)) {
            return Ok(current);
        }
    }
}
