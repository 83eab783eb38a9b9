//! A text compiled again, to compare with live code.

use livescope_runtime::{Exception, class, intern, unless_raised, with_deep_stack, without_warnings};
use livescope_syntax::text::nesting_bound;
use pyo3::exceptions::{PyMemoryError, PyRecursionError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use crate::marshal::Marshalled;

/// The file name under which texts and trees are compiled, so that their warnings can be told from all others.
pub(super) const FILE_NAME: &str = "<livescope check>";
/// The `__future__` features that change what is compiled: `annotations` and `barry_as_FLUFL`.
pub(super) const FUTURE_FLAGS: i32 = 0x100_0000 | 0x40_0000;
const ONLY_AST: i32 = 0x400;
const ALLOW_TOP_LEVEL_AWAIT: i32 = 0x2000;

/// A way of compiling text. The numbers are the active `__future__` flags.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Recipe {
    Whole(i32),
    /// One statement at a time, as notebooks do. `module.f()` compiles differently if the `import` is in another
    /// statement.
    ByStatement(i32),
    /// With the loader's own `source_to_code`.
    Loader,
    /// With pytest's rewriting of `assert`.
    Pytest,
}

impl Recipe {
    /// How a module with this loader may have been compiled, if not as a whole by `compile`.
    pub fn of_loader(loader: Option<&Bound<'_, PyAny>>, future_flags: i32) -> Option<Self> {
        let Some(loader) = loader else { return Some(Self::ByStatement(future_flags)) };
        let class = class::of(loader);
        match class::module_name(&class).as_str() {
            _ if is_standard(loader) => None,
            "_pytest.assertion.rewrite" => Some(Self::Pytest),
            _ => class::member(&class, intern!(loader.py(), "source_to_code")).map(|_| Self::Loader),
        }
    }

    /// A tuple of the code objects that the recipe makes. It is empty if the text does not compile.
    pub fn compile(
        self,
        py: Python<'_>,
        text: &str,
        loader: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Marshalled> {
        let loader = loader.map(|loader| loader.as_unbound());
        let outcome = with_compiler_stack(py, nesting_bound(text), |py| {
            let codes = without_warnings(py, FILE_NAME, || self.run(py, text, loader.map(|it| it.bind(py))))?;
            let bytes = py.import("marshal")?.call_method1("dumps", (PyTuple::new(py, codes)?,))?;
            Ok(Marshalled::read(bytes.cast::<PyBytes>()?.as_bytes().into(), 0))
        });
        match outcome {
            Err(error) if Exception::LimitExceeded.matches(py, &error) => Err(error),
            outcome => Ok(unless_raised(py, outcome)?.flatten().unwrap_or_default()),
        }
    }

    fn run<'py>(
        self,
        py: Python<'py>,
        text: &str,
        loader: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let source = text.into_pyobject(py)?.into_any();
        match (self, loader) {
            (Self::Whole(flags), _) => Ok(vec![compile(&source, flags)?]),
            (Self::ByStatement(flags), _) => {
                let module = compile(&source, flags | ONLY_AST)?;
                let alone = |statement| {
                    module.setattr("body", vec![statement?])?;
                    compile(&module, flags | ALLOW_TOP_LEVEL_AWAIT)
                };
                module.getattr("body")?.try_iter()?.map(alone).collect()
            }
            (Self::Loader, Some(loader)) => {
                Ok(vec![loader.call_method1("source_to_code", (encode(&source)?, FILE_NAME))?])
            }
            (Self::Pytest, Some(loader)) => {
                let module = compile(&source, ONLY_AST)?;
                let arguments =
                    (&module, PyBytes::new(py, text.as_bytes()), py.None(), loader.getattr("config")?);
                py.import(loader.get_type().module()?)?.call_method1("rewrite_asserts", arguments)?;
                Ok(vec![compile(&module, 0)?])
            }
            (_, None) => Ok(Vec::new()),
        }
    }
}

/// Whether the loader is one of Python's own, which compile a text as it is.
pub(super) fn is_standard(loader: &Bound<'_, PyAny>) -> bool {
    // The frozen and built-in importers are used as classes, not instances.
    let standard = ["_frozen_importlib_external", "importlib._bootstrap_external", "zipimport", "builtins"];
    standard.contains(&class::module_name(&class::of(loader)).as_str())
}

/// Python's `compile`, for a module's text or tree.
pub(super) fn compile<'py>(source: &Bound<'py, PyAny>, flags: i32) -> PyResult<Bound<'py, PyAny>> {
    source.py().import("builtins")?.call_method1("compile", (source, FILE_NAME, "exec", flags, true))
}

/// Runs `work` with the stack that CPython needs for a tree of this depth. If CPython gives up, that is
/// `LimitExceeded`.
pub(super) fn with_compiler_stack<T: Send>(
    py: Python<'_>,
    depth: usize,
    work: impl FnOnce(Python<'_>) -> PyResult<T> + Send,
) -> PyResult<T> {
    const BASE_BYTES: usize = 512 << 10;
    const BYTES_PER_LEVEL: usize = 2 << 10;
    with_deep_stack(py, depth.saturating_mul(BYTES_PER_LEVEL).saturating_add(BASE_BYTES), work).map_err(
        |error| {
            if error.is_instance_of::<PyRecursionError>(py) || error.is_instance_of::<PyMemoryError>(py) {
                Exception::LimitExceeded
                    .new_err(py, format!("the code is nested too deeply for Python: {error}"))
            } else {
                error
            }
        },
    )
}

/// The text encoded as its own coding line declares.
fn encode<'py>(text: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let py = text.py();
    let stream = py.import("io")?.call_method1("BytesIO", (text.call_method0("encode")?,))?;
    let detected = py.import("tokenize")?.call_method1("detect_encoding", (stream.getattr("readline")?,))?;
    text.call_method1("encode", (detected.get_item(0)?,))
}
