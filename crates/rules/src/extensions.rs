//! Where libraries take in their users' code.

/// Classes that users are invited to add attributes to, as with `register_dataframe_accessor`.
pub const EXTENSIBLE_CLASSES: [(&str, &[&str]); 5] = [
    ("dask.dataframe", &["DataFrame", "Index", "Series"]),
    ("pandas", &["DataFrame", "Index", "Series"]),
    ("polars", &["DataFrame", "Expr", "LazyFrame", "Series"]),
    ("torch", &["Tensor"]),
    ("xarray", &["DataArray", "DataTree", "Dataset"]),
];

/// Whether the classes of this module make objects that behave as their user has told them to.
pub fn makes_mocks(module: &str) -> bool {
    matches!(module, "unittest.mock" | "mock.mock")
}

/// Whether this global of a pickle is a function whose argument is the name of a module.
pub(crate) fn imports_its_argument(name: &str) -> bool {
    matches!(name, "subimport" | "_import_module")
}

/// Whether the base classes of this package read nothing of a subclass but what Python's data model defines.
pub fn has_inert_bases(package: &str) -> bool {
    matches!(
        package,
        "abc" | "builtins" | "collections" | "contextlib" | "enum" | "typing" | "typing_extensions"
    )
}
