//! The name that a typo probably meant.

use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};

/// `"; did you mean 'x'?"`, or nothing if no candidate is close. The first wins a tie.
pub fn hint(typo: &str, candidates: impl IntoIterator<Item = String>) -> String {
    let distance = |name: &str| strsim::osa_distance(&typo.to_lowercase(), &name.to_lowercase());
    let length = typo.chars().count();
    let allowed = (length / 3).max(1).min(length.saturating_sub(1));
    candidates
        .into_iter()
        .filter(|name| name != typo)
        .map(|name| (distance(&name), name))
        .min_by_key(|(distance, _)| *distance)
        .filter(|(distance, _)| *distance <= allowed)
        .map_or_else(String::new, |(_, name)| format!("; did you mean '{name}'?"))
}

/// The strings in `names`. Errors are ignored, since this is only for a hint.
pub fn strings(names: PyResult<Bound<'_, PyAny>>) -> Vec<String> {
    let items = names.and_then(|names| names.try_iter()).into_iter().flatten();
    items.map_while(Result::ok).filter_map(|name| name.cast::<PyString>().ok()?.extract().ok()).collect()
}

/// The names of an object's attributes, found without calling a `__dir__` of the user's.
pub fn attribute_names(object: &Bound<'_, PyAny>) -> Vec<String> {
    let py = object.py();
    let base =
        if object.is_instance_of::<PyType>() { py.get_type::<PyType>() } else { py.get_type::<PyAny>() };
    strings(base.getattr("__dict__").and_then(|members| members.get_item("__dir__")?.call1((object,))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_close_name_is_offered() {
        let hint = |typo| hint(typo, ["sqrt", "Forward", "y"].map(String::from));
        assert_eq!(hint("sqr"), "; did you mean 'sqrt'?");
        assert_eq!(hint("foward"), "; did you mean 'Forward'?");
        assert_eq!(hint("sqtr"), "; did you mean 'sqrt'?");
        assert_eq!(hint("cosine"), "");
        assert_eq!(hint("x"), "");
    }
}
