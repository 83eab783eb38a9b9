//! Extractors for validators, compiled functions, estimators and tokenizers.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFrozenSet, PyList, PyString, PyTuple};

use crate::Object;
use crate::{Piece, Pieces};
use livescope_namespace::cpython::text;

/// pydantic notes which options were given, with second copies of their values.
pub(crate) fn field_info<'py>(field: &Object<'py>) -> Pieces<'py> {
    let given = field.getattr("_attributes_set")?.cast_into::<PyDict>()?.keys();
    Ok(Some(vec![Piece::Attribute("given", PyFrozenSet::new(field.py(), given)?.into_any())]))
}

/// A validator or serializer pickles as the schema and the configuration that it was compiled from.
pub(crate) fn compiled_schema<'py>(compiled: &Object<'py>) -> Pieces<'py> {
    Ok(Some(vec![Piece::Nested(compiled.call_method0("__reduce__")?.get_item(1)?, schema)]))
}

/// One dict, list or tuple of a pydantic schema, without the addresses in its references.
fn schema<'py>(container: &Object<'py>) -> PyResult<Vec<Piece<'py>>> {
    let nested = |part: Object<'py>| {
        let is_container = part.is_exact_instance_of::<PyDict>()
            || part.is_exact_instance_of::<PyList>()
            || part.is_exact_instance_of::<PyTuple>();
        if is_container { Piece::Nested(part, schema) } else { Piece::Value(part) }
    };
    let Ok(entries) = container.cast_exact::<PyDict>() else {
        return container.try_iter()?.map(|item| item.map(nested)).collect();
    };
    let is_node = entries.get_item("type")?.is_some_and(|it| it.is_instance_of::<PyString>());
    let mut pieces = Vec::new();
    for (key, value) in entries.copy()? {
        let piece = match (text(&key).filter(|_| is_node).as_deref(), text(&value)) {
            (Some("ref" | "schema_ref"), Some(reference)) => {
                Piece::Value(PyString::new(key.py(), name_in_reference(&reference)).into_any())
            }
            (Some("default" | "expected"), _) => Piece::Value(value),
            _ => nested(value),
        };
        pieces.extend([Piece::Value(key), piece]);
    }
    Ok(pieces)
}

/// The class's name in one of pydantic's references, such as `app.Page[app.Row:9436]:9437`.
fn name_in_reference(reference: &str) -> &str {
    let path = reference.split(['[', ':']).next().unwrap_or(reference);
    path.rsplit('.').next().unwrap_or(path)
}

pub(crate) fn cached_transform<'py>(cached: &Object<'py>) -> Pieces<'py> {
    Ok(Some(vec![Piece::Transform(cached.call_method0("_key_parts")?.get_item(0)?)]))
}

pub(crate) fn dispatcher<'py>(dispatcher: &Object<'py>) -> Pieces<'py> {
    let (function, options, compiler) = dispatcher.call_method0("_key_parts")?.extract()?;
    Ok(Some(vec![Piece::Value(function), Piece::Value(options), Piece::Compiler(compiler)]))
}

/// What `jax.jit` was given, less the function's position and signature.
pub(crate) fn jitted<'py>(function: &Object<'py>) -> Pieces<'py> {
    let options = function.getattr("_jit_info")?.call_method0("_asdict")?.cast_into::<PyDict>()?;
    let mut pieces = Vec::new();
    for (name, value) in options {
        let name_text = text(&name).unwrap_or_default();
        // The pickle of a tree's shape holds a registry.
        let value = if name_text.ends_with("_treedef") { value.str()?.into_any() } else { value };
        pieces.extend((!name_text.starts_with("fun_")).then_some(Piece::Item(name, value)));
    }
    pieces.push(Piece::of(function, "_fun")?);
    Ok(Some(pieces))
}

/// The results of a search over parameters, less how long each trial took.
pub(crate) fn search_results<'py>(search: &Object<'py>) -> Pieces<'py> {
    let Some(results) = search.getattr_opt("cv_results_")? else { return Ok(Some(Vec::new())) };
    let results = results.cast_into::<PyDict>()?.copy()?.into_iter();
    let is_timing = |name: String| name.ends_with("_fit_time") || name.ends_with("_score_time");
    let results = results.filter(|(name, _)| !text(name).is_some_and(is_timing));
    Ok(Some(results.map(|(name, column)| Piece::Item(name, column)).collect()))
}

/// The state of a k-d tree or ball tree has four counters that each query adds to.
pub(crate) fn neighbour_tree<'py>(tree: &Object<'py>) -> Pieces<'py> {
    let state = tree.call_method0("__getstate__")?.cast_into::<PyTuple>()?;
    let mut counters: Vec<Object<'py>> = tree.call_method0("get_tree_stats")?.extract()?;
    counters.push(tree.call_method0("get_n_calls")?);
    if state.len() != 13 || !state.get_slice(7, 11).eq(PyTuple::new(tree.py(), counters)?)? {
        return Ok(None);
    }
    let kept = state.get_slice(0, 7).add(state.get_slice(11, 13))?;
    Ok(Some(vec![Piece::Attribute("state", kept)]))
}

/// One switch is missing from a tokenizer's JSON.
pub(crate) fn tokenizer<'py>(tokenizer: &Object<'py>) -> Pieces<'py> {
    let json = tokenizer.call_method0("to_str")?;
    Ok(Some(vec![Piece::Attribute("json", json), Piece::of(tokenizer, "encode_special_tokens")?]))
}

/// transformers sets its tokenizer's padding, truncation and that switch anew for each call.
pub(crate) fn wrapped_tokenizer<'py>(wrapper: &Object<'py>) -> Pieces<'py> {
    let json = wrapper.getattr("_tokenizer")?.call_method0("to_str")?.cast_into::<PyString>()?;
    // A quote inside a JSON string is escaped, so this finds a key and never a token.
    let Some((start, rest)) = json.to_str()?.split_once(r#","added_tokens":"#) else { return Ok(None) };
    let skipped: serde_json::Map<_, _> = serde_json::from_str(&format!("{start}}}")).unwrap_or_default();
    let is_scratch = |key: &String| matches!(&**key, "version" | "truncation" | "padding");
    let rest = PyBytes::new(wrapper.py(), rest.as_bytes()).into_any();
    Ok((!skipped.is_empty() && skipped.keys().all(is_scratch)).then(|| vec![Piece::Attribute("json", rest)]))
}
