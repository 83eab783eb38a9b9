//! Functions that see more than their arguments show, or fetch something which an argument names.

use livescope_runtime::{function, intern, module};
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyFunction, PyString, PySuper, PyType};

use crate::Object;

/// A standard function that a key treats specially.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SpecialFunction {
    /// `os.getenv(key)`
    Getenv,
    /// `getattr(holder, key)` and `hasattr`
    Getattr,
    /// `type`, `isinstance`, `issubclass` and `callable`, which look at nothing but classes
    TypeTest,
    /// `globals()`
    Globals,
    /// `importlib.import_module(name)`
    ImportModule,
    /// `eval`, `exec` and `__import__`, which reach whatever a string names
    RunsText,
}

impl SpecialFunction {
    /// Which of them the value is, if any.
    pub fn of(value: &Object<'_>) -> Option<Self> {
        let py = value.py();
        if let Ok(function) = value.cast::<PyFunction>() {
            let (found, module) = match function::code(function).ok()?.qualified_name().to_str().ok()? {
                "getenv" => (Self::Getenv, "os"),
                "import_module" => (Self::ImportModule, "importlib"),
                "__import__" => (Self::RunsText, "_frozen_importlib"),
                _ => return None,
            };
            let module = module::loaded(py, module)?.cast_into::<PyModule>().ok()?;
            return function::globals(function).is(module.dict()).then_some(found);
        }
        if value.is(py.get_type::<PyType>()) {
            return Some(Self::TypeTest);
        }
        Some(match builtin_name(value)?.to_str().ok()? {
            "getattr" | "hasattr" => Self::Getattr,
            "isinstance" | "issubclass" | "callable" => Self::TypeTest,
            "globals" => Self::Globals,
            "eval" | "exec" | "__import__" => Self::RunsText,
            _ => return None,
        })
    }

    /// Whether a call that cannot be worked out may reach anything.
    pub fn reaches_by_name(self) -> bool {
        matches!(self, Self::Globals | Self::ImportModule | Self::RunsText)
    }
}

/// The name of a native function of the modules `builtins` or `sys`.
fn builtin_name<'py>(value: &Object<'py>) -> Option<Bound<'py, PyString>> {
    let py = value.py();
    let module = value.cast_exact::<PyCFunction>().ok()?.getattr(intern!(py, "__module__")).ok()?;
    if !matches!(module.cast::<PyString>().ok()?.to_str().ok()?, "builtins" | "sys") {
        return None;
    }
    value.getattr(intern!(py, "__name__")).ok()?.cast_into().ok()
}

/// How a library finds, in a string that it is given, the names of its caller's variables.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NamesInText {
    /// Those after `@`, as in `frame.query("price > @LEAST")`.
    Marked,
    /// All of them, as in `pandas.eval("LEAST + 1")`.
    Bare,
    /// Those that hold tables, as in `duckdb.sql("select * from SALES")`. It needs one of [`SQL_PACKAGES`].
    Tables,
}

/// The packages whose SQL can name a variable.
pub const SQL_PACKAGES: [&str; 3] = ["duckdb", "_duckdb", "polars"];

/// Whether it is a frame, an Arrow table or a relation, which such SQL can select from.
pub fn is_table(value: &Object<'_>) -> bool {
    livescope_runtime::class::mro(&value.get_type()).iter().filter_map(|it| it.cast_into().ok()).any(|base| {
        let module = livescope_runtime::class::module_name(&base);
        let package = module.split('.').next().unwrap_or_default();
        let name = livescope_runtime::class::name(&base);
        (SQL_PACKAGES.contains(&package) || matches!(package, "pandas" | "pyarrow"))
            && ["Frame", "Table", "Relation", "Dataset"].iter().any(|end| name.ends_with(end))
    })
}

impl NamesInText {
    /// For a function or method called `name`. `module` gives the module of a function.
    pub fn of(name: &str, module: impl FnOnce() -> Option<String>) -> Option<Self> {
        let package = || module().map(|module| module.split('.').next().unwrap_or_default().to_owned());
        match name {
            "sql" | "execute" | "executemany" | "from_query" | "table" | "SQLContext" => Some(Self::Tables),
            "query" | "eval" | "evaluate" => match package().as_deref() {
                Some("pandas" | "numexpr") => Some(Self::Bare),
                Some("duckdb" | "_duckdb") => Some(Self::Tables),
                _ => (name != "evaluate").then_some(Self::Marked),
            },
            _ => None,
        }
    }
}

/// Whether it is a builtin that takes the receiver, or any local, out of its caller's frame.
pub fn looks_at_frame(value: &Object<'_>) -> bool {
    value.is(value.py().get_type::<PySuper>())
        || builtin_name(value).is_some_and(|name| {
            matches!(name.to_str(), Ok("locals" | "vars" | "eval" | "exec" | "_getframe"))
        })
}

/// Whether reading this attribute, of anything, reaches objects that the code does not name.
pub fn reaches_unnamed(attribute: &str) -> bool {
    matches!(attribute, "__subclasses__" | "__globals__" | "f_globals" | "f_locals" | "f_builtins")
}

/// Whether a function or method of this name, given so many arguments by position, may tell in what order
/// an array's items lie. So may any call with `order=`.
pub fn sees_memory_order(function: &str, arguments: usize) -> bool {
    match function {
        "as_strided" | "frombuffer" | "isfortran" | "nditer" => true,
        "flatten" | "ravel" | "tobytes" => arguments > 0,
        "reshape" => arguments > 2,
        _ => false,
    }
}
