//! Binding a call's arguments to parameters, as a real call would.

use std::cell::LazyCell;

use livescope_runtime::{ArgName, class, enter, function, intern, method_parts};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyFunction, PyTuple, PyType};
use smallvec::SmallVec;

use super::builtin::partial_arguments;
use super::chain::CycleCheck;
use super::decorator::{decorator_of, spec_of};
use super::layer::{Layer, LayerKind, peel, peel_call};
use super::spec::{Spec, signature_of};
use super::standard::bind_by_signature;
use crate::{Partial, Signature};

type Object<'py> = Bound<'py, PyAny>;
type Keyword<'py> = (ArgName<'py>, Object<'py>);

/// The parameters that `callable(*args, **keywords)` would see, or the `TypeError` that it would raise.
///
/// It goes through methods, partials, callable instances and declared decorators, and stops at the first
/// declared argument spec or undeclared function. A class gives the parameters of its `__init__`, less
/// the instance, or else of its `__new__`. A builtin that advertises no signature is a `ValueError`.
#[inline]
pub fn bind<'py>(
    callable: &Bound<'py, PyAny>,
    args: &[Bound<'py, PyAny>],
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyDict>> {
    let mut named: SmallVec<[Keyword<'py>; 4]> = SmallVec::new();
    if let Some(keywords) = keywords {
        keywords.iter().for_each(|(name, value)| named.push((ArgName(name), value)));
    }
    match callable.cast::<PyFunction>() {
        Ok(function) if function::attributes(function).is_none() => bind_function(function, args, &named),
        _ => Call { args: args.to_vec(), keywords: named.into_vec() }.bind(callable, true),
    }
}

#[inline]
fn bind_function<'py>(
    function: &Bound<'py, PyFunction>,
    args: &[Object<'py>],
    keywords: &[Keyword<'py>],
) -> PyResult<Bound<'py, PyDict>> {
    let code = function::code(function)?;
    let signature = signature_of(&code);
    let defaults = function::defaults(function);
    let defaults = defaults.as_ref().map_or(&[][..], |defaults| defaults.as_slice());
    fill(function, &signature, args, keywords, defaults, || function::keyword_defaults(function))
}

/// Values stay borrowed until they go into the result, which avoids reference counting.
#[inline]
fn fill<'py>(
    callable: &Object<'py>,
    signature: &Signature<'_, ArgName<'py>>,
    args: &[Object<'py>],
    keywords: &[Keyword<'py>],
    defaults: &[Object<'py>],
    keyword_defaults: impl Fn() -> Option<Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyDict>> {
    let py = callable.py();
    let fetched: LazyCell<SmallVec<[Option<Object<'py>>; 4]>, _> = LazyCell::new(|| {
        let all = keyword_defaults();
        signature.keyword_only.iter().map(|name| all.as_ref()?.get_item(&name.0).ok()?).collect()
    });
    let default = |index: usize| match index.checked_sub(signature.positional.len()) {
        Some(index) => fetched[index].as_ref(),
        None => defaults.get((defaults.len() + index).checked_sub(signature.positional.len())?),
    };
    let keywords = keywords.iter().map(|(name, value)| (name, value));
    let binding = signature.bind(args, keywords, default).map_err(|error| call_error(callable, &error))?;
    let filled = PyDict::new(py);
    for (name, value) in signature.named().zip(binding.values()) {
        filled.set_item(&name.0, value)?;
    }
    if let Some(name) = signature.varargs {
        filled.set_item(&name.0, PyTuple::new(py, &binding.extra_positional)?)?;
    }
    if let Some(name) = signature.varkw {
        let extra = binding.extra_keywords.iter().map(|(name, value)| (&name.0, value));
        filled.set_item(&name.0, extra.into_py_dict(py)?)?;
    }
    Ok(filled)
}

#[cold]
fn call_error(callable: &Object<'_>, fault: &dyn std::fmt::Display) -> PyErr {
    let name = callable
        .getattr("__qualname__")
        .map_or_else(|_| class::name(&callable.get_type()), |it| ArgName(it).to_string());
    PyTypeError::new_err(format!("{name}() {fault}"))
}

/// Arguments on their way through the layers of a callable.
#[derive(Clone)]
struct Call<'py> {
    args: Vec<Object<'py>>,
    keywords: Vec<Keyword<'py>>,
}

impl<'py> Call<'py> {
    /// `may_construct` is false inside a constructor, which bounds the recursion.
    fn bind(mut self, callable: &Object<'py>, may_construct: bool) -> PyResult<Bound<'py, PyDict>> {
        let py = callable.py();
        enter()?;
        let (mut current, mut cycles) = (callable.clone(), CycleCheck::default());
        loop {
            cycles.step(&current)?;
            // A bound method forwards its function's `_tf_decorator`, so add the receiver before looking for a
            // decorator.
            if let Some((function, receiver)) = method_parts(&current)? {
                self.args.insert(0, receiver);
                current = function;
            } else if let Some(decorator) = decorator_of(&current)? {
                if let Some(spec) = spec_of(&decorator)? {
                    return self.bind_declared(&current, &Spec::declared(&spec)?);
                }
                current = decorator.getattr(intern!(py, "decorated_target"))?;
            } else if let Ok(function) = current.cast::<PyFunction>() {
                return bind_function(function, &self.args, &self.keywords);
            } else if let Some(class) = current.cast::<PyType>().ok().filter(|_| may_construct) {
                return self.construct(class);
            } else if !current.is_callable() {
                return Err(PyTypeError::new_err(format!(
                    "'{}' object is not callable",
                    class::name(&current.get_type())
                )));
            } else if let Some(layer) =
                peel_call(&current)?.map_or_else(|| peel(&current), |layer| Ok(Some(layer)))?
            {
                current = self.pass_through(layer)?;
            } else {
                return self.bind_builtin(&current);
            }
        }
    }

    /// Adds the layer's own arguments, and returns the callable inside it.
    fn pass_through(&mut self, layer: Layer<'py>) -> PyResult<Object<'py>> {
        match layer.kind {
            LayerKind::Instance { receiver: Some(receiver) } => self.args.insert(0, receiver),
            LayerKind::Partial { args, keywords } => {
                let given = self.args.len();
                let later = Partial {
                    args: self.args.drain(..).map(Some).collect(),
                    keywords: std::mem::take(&mut self.keywords),
                };
                let all = partial_arguments(&args, &keywords, |value| value)?.apply(later);
                let unfilled = all.args.iter().filter(|arg| arg.is_none()).count();
                if unfilled > 0 {
                    let least = given + unfilled;
                    return Err(PyTypeError::new_err(format!(
                        "missing positional arguments in 'partial' call; expected at least {least}, got {given}"
                    )));
                }
                *self = Self { args: all.args.into_iter().flatten().collect(), keywords: all.keywords };
            }
            _ => {}
        }
        Ok(layer.inner)
    }

    fn bind_declared(self, callable: &Object<'py>, spec: &Spec<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (positional, keyword_only, keyword_defaults) =
            (spec.positional()?, spec.keyword_only()?, spec.keyword_defaults()?);
        let signature = Signature {
            positional: &positional.args,
            positional_only: 0,
            keyword_only: &keyword_only,
            varargs: positional.varargs.as_ref(),
            varkw: positional.keywords.as_ref(),
        };
        fill(callable, &signature, &self.args, &self.keywords, &positional.defaults, || {
            Some(keyword_defaults.clone())
        })
    }

    fn bind_builtin(self, callable: &Object<'py>) -> PyResult<Bound<'py, PyDict>> {
        let keywords =
            self.keywords.into_iter().map(|(name, value)| (name.0, value)).into_py_dict(callable.py())?;
        bind_by_signature(callable, self.args, &keywords)
    }

    fn bind_method(&self, method: &Object<'py>, receiver: &Object<'py>) -> PyResult<Bound<'py, PyDict>> {
        let mut call = self.clone();
        call.args.insert(0, receiver.clone());
        call.bind(method, false)
    }

    /// `type.__call__`: the metaclass's own `__call__`, or else `__new__` and then `__init__`.
    fn construct(self, class: &Bound<'py, PyType>) -> PyResult<Bound<'py, PyDict>> {
        let py = class.py();
        let is_in_python = |method: &Object<'py>| {
            method.is_instance_of::<PyFunction>() || matches!(peel(method), Ok(Some(_)))
        };
        if let Some(call) = class::member(&class.get_type(), intern!(py, "__call__")).filter(is_in_python) {
            return self.bind_method(&call, class);
        }
        let (new, init) = (class.getattr(intern!(py, "__new__"))?, class.getattr(intern!(py, "__init__"))?);
        let by_new = is_in_python(&new).then(|| self.bind_method(&new, class)).transpose()?;
        let object = py.get_type::<PyAny>();
        if class::is_abstract(class) && new.is(object.getattr("__new__")?) {
            // This call always fails. It raises Python's own error, which names the abstract methods.
            new.call1((class,))?;
        }
        if is_in_python(&init) {
            let instance = object.call0()?;
            return without_instance(self.bind_method(&init, &instance)?, &instance);
        }
        match by_new {
            Some(filled) => Ok(filled),
            None if !new.is(object.getattr("__new__")?) || !init.is(object.getattr("__init__")?) => {
                self.bind_builtin(class)
            }
            None if self.args.is_empty() && self.keywords.is_empty() => Ok(PyDict::new(py)),
            None => Err(PyTypeError::new_err(format!("{}() takes no arguments", class::name(class)))),
        }
    }
}

/// Takes out the dummy that was passed as `self` to `__init__`, also where `*args` collected it.
fn without_instance<'py>(filled: Bound<'py, PyDict>, instance: &Object<'py>) -> PyResult<Bound<'py, PyDict>> {
    let kept = filled.iter().filter(|(_, value)| !value.is(instance)).map(|(name, value)| {
        match value.cast_exact::<PyTuple>() {
            Ok(args) if args.as_slice().first().is_some_and(|first| first.is(instance)) => {
                (name, args.get_slice(1, args.len()).into_any())
            }
            _ => (name, value),
        }
    });
    kept.into_py_dict(filled.py())
}
