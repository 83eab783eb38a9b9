//! Readers for validators, compiled functions, estimators and tokenizers.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFrozenSet, PyString, PyTuple};

use super::{Part, Parts};
use crate::cpython::classes::text;
use crate::cpython::walk::Object;

/// pydantic notes which options were given, with second copies of their values.
pub(super) fn field_info<'py>(field: &Object<'py>) -> Parts<'py> {
    let given = field.getattr("_attributes_set")?.cast_into::<PyDict>()?.keys();
    Ok(Some(vec![Part::Attribute("given", PyFrozenSet::new(field.py(), given)?.into_any())]))
}

/// A validator or serializer pickles as the schema and the configuration that it was compiled from.
pub(super) fn compiled_schema<'py>(compiled: &Object<'py>) -> Parts<'py> {
    Ok(Some(vec![Part::Schema(compiled.call_method0("__reduce__")?.get_item(1)?)]))
}

/// What `jax.jit` was given, less the function's position and signature.
pub(super) fn jitted<'py>(function: &Object<'py>) -> Parts<'py> {
    let options = function.getattr("_jit_info")?.call_method0("_asdict")?.cast_into::<PyDict>()?;
    let mut parts = Vec::new();
    for (name, value) in options {
        let name_text = text(&name).unwrap_or_default();
        // The pickle of a tree's shape holds a registry.
        let value = if name_text.ends_with("_treedef") { value.str()?.into_any() } else { value };
        parts.extend((!name_text.starts_with("fun_")).then_some(Part::Item(name, value)));
    }
    parts.push(Part::of(function, "_fun")?);
    Ok(Some(parts))
}

/// The results of a search over parameters, less how long each trial took.
pub(super) fn search_results<'py>(search: &Object<'py>) -> Parts<'py> {
    let Some(results) = search.getattr_opt("cv_results_")? else { return Ok(Some(Vec::new())) };
    let results = results.cast_into::<PyDict>()?.copy()?.into_iter();
    let is_timing = |name: String| name.ends_with("_fit_time") || name.ends_with("_score_time");
    let results = results.filter(|(name, _)| !text(name).is_some_and(is_timing));
    Ok(Some(results.map(|(name, column)| Part::Item(name, column)).collect()))
}

/// The state of a k-d tree or ball tree has four counters that each query adds to.
pub(super) fn neighbour_tree<'py>(tree: &Object<'py>) -> Parts<'py> {
    let state = tree.call_method0("__getstate__")?.cast_into::<PyTuple>()?;
    let mut counters: Vec<Object<'py>> = tree.call_method0("get_tree_stats")?.extract()?;
    counters.push(tree.call_method0("get_n_calls")?);
    if state.len() != 13 || !state.get_slice(7, 11).eq(PyTuple::new(tree.py(), counters)?)? {
        return Ok(None);
    }
    let kept = state.get_slice(0, 7).add(state.get_slice(11, 13))?;
    Ok(Some(vec![Part::Attribute("state", kept)]))
}

/// One switch is missing from a tokenizer's JSON.
pub(super) fn tokenizer<'py>(tokenizer: &Object<'py>) -> Parts<'py> {
    let json = tokenizer.call_method0("to_str")?;
    Ok(Some(vec![Part::Attribute("json", json), Part::of(tokenizer, "encode_special_tokens")?]))
}

/// transformers sets its tokenizer's padding, truncation and that switch anew for each call.
pub(super) fn wrapped_tokenizer<'py>(wrapper: &Object<'py>) -> Parts<'py> {
    let json = wrapper.getattr("_tokenizer")?.call_method0("to_str")?.cast_into::<PyString>()?;
    // A quote inside a JSON string is escaped, so this finds a key and never a token.
    let Some((start, rest)) = json.to_str()?.split_once(r#","added_tokens":"#) else { return Ok(None) };
    let skipped: serde_json::Map<_, _> = serde_json::from_str(&format!("{start}}}")).unwrap_or_default();
    let is_scratch = |key: &String| matches!(&**key, "version" | "truncation" | "padding");
    let rest = PyBytes::new(wrapper.py(), rest.as_bytes()).into_any();
    Ok((!skipped.is_empty() && skipped.keys().all(is_scratch)).then(|| vec![Part::Attribute("json", rest)]))
}
