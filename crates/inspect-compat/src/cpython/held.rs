//! Which parameters of the innermost function the outer layers have filled.

use livescope_runtime::{ArgName, function};
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyList, PyString, PyTuple};

use super::builtin::partial_arguments;
use super::declared::declared_argspec;
use super::layer::{Layer, LayerKind, peel_call};
use super::spec::signature_of;
use crate::Partial;

/// An argument that an outer layer holds, such as a method's receiver or a partial's first value.
struct Held<'py> {
    /// `None` for the class that an unbound class method has yet to receive.
    value: Option<Bound<'py, PyAny>>,
    is_receiver: bool,
    /// The name of its parameter in the outermost wrapper that has a named parameter for it.
    known_as: Option<ArgName<'py>>,
}

/// `path` is each callable with its layer, outermost first.
pub(super) fn held_arguments<'py>(
    path: Vec<(Bound<'py, PyAny>, Layer<'py>)>,
    function: &Bound<'py, PyFunction>,
) -> PyResult<Vec<(Bound<'py, PyString>, Bound<'py, PyAny>)>> {
    let mut held: Partial<ArgName<'py>, Held<'py>> = Partial::default();
    let receiver = |value| Some(Held { value, is_receiver: true, known_as: None });
    for (outer, layer) in path {
        match layer.kind {
            LayerKind::Method { receiver: value } | LayerKind::Instance { receiver: Some(value) } => {
                held.args.insert(0, receiver(Some(value)));
            }
            LayerKind::ClassMethod => held.args.insert(0, receiver(None)),
            LayerKind::Partial { args, keywords } => {
                let plain = |value| Held { value: Some(value), is_receiver: false, known_as: None };
                held = partial_arguments(&args, &keywords, plain)?.apply(held);
            }
            kind if kind.is_wrapper() && !held.args.is_empty() => {
                for (arg, name) in held.args.iter_mut().zip(wrapper_parameters(&outer, &kind)?) {
                    arg.as_mut().map(|arg| arg.known_as.get_or_insert(name));
                }
            }
            _ => {}
        }
    }
    assign(held, function)
}

/// The positional parameters that a wrapper declares, or else has in its code.
fn wrapper_parameters<'py>(
    wrapper: &Bound<'py, PyAny>,
    kind: &LayerKind<'py>,
) -> PyResult<Vec<ArgName<'py>>> {
    if let LayerKind::Decorator { decorator } = kind
        && let Some(spec) = declared_argspec(decorator)?
        && let Some(args) = spec.cast::<PyTuple>().ok().and_then(|spec| spec.as_slice().first())
    {
        let names =
            args.cast::<PyList>().map(PyListMethods::to_tuple).or_else(|_| args.cast::<PyTuple>().cloned());
        return Ok(names.into_iter().flatten().map(ArgName).collect());
    }
    let (code, skipped) = match peel_call(wrapper)? {
        Some(Layer { inner, kind: LayerKind::Instance { receiver } }) => {
            (inner, usize::from(receiver.is_some()))
        }
        _ => (wrapper.clone(), 0),
    };
    let Ok(function) = code.cast::<PyFunction>() else { return Ok(Vec::new()) };
    Ok(function::code(function)?.parameters().positional.iter().skip(skipped).cloned().collect())
}

/// A wrapper that takes `*args` is assumed to pass them on in order. A wrapper with named parameters may add, drop
/// or reorder them, so there they are matched by name.
fn assign<'py>(
    held: Partial<ArgName<'py>, Held<'py>>,
    function: &Bound<'py, PyFunction>,
) -> PyResult<Vec<(Bound<'py, PyString>, Bound<'py, PyAny>)>> {
    let code = function::code(function)?;
    let signature = signature_of(&code);
    let mut values: Vec<Option<Bound<'py, PyAny>>> = signature.named().map(|_| None).collect();
    // False once a wrapper has moved or dropped an argument. Later positions are then unreliable.
    let mut positions_agree = true;
    for (position, arg) in held.args.into_iter().enumerate() {
        let Some(arg) = arg else { continue };
        let by_position = (positions_agree && position < signature.positional.len()).then_some(position);
        let index = match &arg.known_as {
            Some(name) => {
                signature.named().position(|other| other == name).or(by_position.filter(|_| arg.is_receiver))
            }
            None => by_position,
        };
        positions_agree &= index == Some(position);
        if let Some(index) = index {
            values[index] = values[index].take().or(arg.value);
        }
    }
    for (name, arg) in held.keywords {
        if let Some(index) = signature.keyword_index(&name) {
            values[index] = values[index].take().or(arg.value);
        }
    }
    let filled = signature.named().zip(values).filter_map(|(name, value)| Some((name, value?)));
    filled.map(|(name, value)| Ok((name.0.clone().cast_into()?, value))).collect()
}
