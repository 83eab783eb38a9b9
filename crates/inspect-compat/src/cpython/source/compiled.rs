//! A text compiled again, to compare with live code.

use ahash::AHashMap;
use livescope_runtime::{Exception, intern, with_deep_stack, without_warnings};
use livescope_syntax::text::nesting_bound;
use pyo3::exceptions::{PyMemoryError, PyRecursionError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCode};
use smallvec::SmallVec;

use super::evidence::ordinary;

/// The file name under which texts are compiled, so that their warnings can be told from all others.
const LABEL: &str = "<livescope check>";
const BASE_STACK_BYTES: usize = 512 << 10;
const STACK_BYTES_PER_LEVEL: usize = 2 << 10;
const ONLY_AST: i32 = 0x400;
const ALLOW_TOP_LEVEL_AWAIT: i32 = 0x2000;

/// A way in which text becomes code. The numbers are the `__future__` flags in force.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Recipe {
    Whole(i32),
    /// As notebooks do. A method call compiles differently when its module's `import` is out of sight.
    ByStatement(i32),
    /// With the loader's own `source_to_code`.
    Loader,
    /// With pytest's rewriting of `assert`.
    Pytest,
}

impl Recipe {
    /// The `__future__` features that change what is compiled: `annotations` and `barry_as_FLUFL`.
    pub const FUTURE_FLAGS: i32 = 0x100_0000 | 0x40_0000;

    fn run<'py>(
        self,
        py: Python<'py>,
        text: &str,
        loader: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let builtin = py.import("builtins")?.getattr("compile")?;
        let compile =
            |source: &Bound<'py, PyAny>, flags: i32| builtin.call1((source, LABEL, "exec", flags, true));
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
                Ok(vec![loader.call_method1("source_to_code", (encode(&source)?, LABEL))?])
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

/// The text as bytes that its own coding line describes.
fn encode<'py>(text: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let py = text.py();
    let stream = py.import("io")?.call_method1("BytesIO", (text.call_method0("encode")?,))?;
    let detected = py.import("tokenize")?.call_method1("detect_encoding", (stream.getattr("readline")?,))?;
    text.call_method1("encode", (detected.get_item(0)?,))
}

/// Every code object of a text, by first line. It is empty if the text does not compile.
#[derive(Default)]
pub(super) struct Compiled(AHashMap<u32, SmallVec<[Py<PyAny>; 1]>>);

impl Compiled {
    pub fn new(
        py: Python<'_>,
        text: &str,
        recipe: Recipe,
        loader: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let loader = loader.map(|loader| loader.as_unbound());
        let stack =
            nesting_bound(text).saturating_mul(STACK_BYTES_PER_LEVEL).saturating_add(BASE_STACK_BYTES);
        let outcome = with_deep_stack(py, stack, |py| {
            Self::index(without_warnings(py, LABEL, || {
                recipe.run(py, text, loader.map(|loader| loader.bind(py)))
            })?)
        });
        outcome.or_else(|error| {
            if error.is_instance_of::<PyRecursionError>(py) || error.is_instance_of::<PyMemoryError>(py) {
                let message = format!("the file is nested too deeply to check against its code: {error}");
                return Err(Exception::LimitExceeded.new_err(py, message));
            }
            if Exception::LimitExceeded.matches(py, &error) {
                return Err(error);
            }
            ordinary(py, error).map(|_| Self::default())
        })
    }

    fn index(mut pending: Vec<Bound<'_, PyAny>>) -> PyResult<Self> {
        let mut compiled = Self::default();
        while let Some(code) = pending.pop() {
            let py = code.py();
            for constant in code.cast::<PyCode>()?.getattr(intern!(py, "co_consts"))?.try_iter()? {
                pending.extend(Some(constant?).filter(|it| it.is_exact_instance_of::<PyCode>()));
            }
            let line = code.getattr(intern!(py, "co_firstlineno"))?.extract()?;
            compiled.0.entry(line).or_default().push(code.unbind());
        }
        Ok(compiled)
    }

    /// The code objects called `name` that start on `line`.
    pub fn named<'a, 'py>(
        &'a self,
        py: Python<'py>,
        name: &'a str,
        line: u32,
    ) -> impl Iterator<Item = &'a Bound<'py, PyAny>> + use<'a, 'py>
    where
        'py: 'a,
    {
        let has_name = move |code: &&Bound<'py, PyAny>| {
            code.getattr(intern!(py, "co_name"))
                .is_ok_and(|it| it.extract::<&str>().is_ok_and(|it| it == name))
        };
        self.0.get(&line).into_iter().flatten().map(move |code| code.bind(py)).filter(has_name)
    }
}
