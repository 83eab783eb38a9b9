//! Private names.

/// What `name` is called inside `class`, if that differs: `__x` in `K` is `_K__x`.
pub fn mangle(class: &str, name: &str) -> Option<String> {
    let class = class.trim_start_matches('_');
    let is_private = name.starts_with("__") && !name.ends_with("__") && !name.contains('.');
    (is_private && !class.is_empty()).then(|| format!("_{class}{name}"))
}
