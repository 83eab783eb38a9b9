//! The analysis of a code object, computed once and cached with it.

use std::sync::{Arc, OnceLock};

use livescope_activity::{Activity, Options, Reads};
use livescope_anno::Table;
use livescope_bytecode::cpython::{copy_code, instruction_set};
use livescope_bytecode::{Decoded, Purpose};
use livescope_cache::cpython::WeakMap;
use livescope_runtime::code::Code;
use livescope_runtime::{Exception, intern};
use livescope_source::cpython::{ParsedFunction, parse_function};
use livescope_syntax::text::Definition;
use livescope_syntax::{Symbol, Tree};
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyString};

static BY_CODE: WeakMap<Arc<Analysis>> = WeakMap::new();

/// The text, tree and reads of a code object. It holds no live value.
pub struct Analysis {
    source: Result<Source, NoSource>,
    reads: Reads,
    identifiers: Table<Symbol, Identifier>,
}

struct Source(Arc<ParsedFunction>);

/// The exception is made anew each time: a stored one would keep its traceback's frames alive.
struct NoSource(Exception, String);

#[derive(Default)]
struct Identifier {
    object: OnceLock<Py<PyString>>,
    cell: Option<u32>,
}

impl Analysis {
    /// The analysis of the function's code: from its source if that can be trusted, else its bytecode.
    pub fn of(function: &Bound<'_, PyFunction>) -> PyResult<Arc<Self>> {
        let code_now = || function.getattr(intern!(function.py(), "__code__"));
        loop {
            let code = code_now()?;
            if let Some(known) = BY_CODE.get(&code) {
                return Ok(known);
            }
            let analysis = Self::new(function, &code)?;
            // Another thread may have replaced the function's code while its source was being read.
            if code_now()?.is(&code) {
                return BY_CODE.insert(&code, Arc::new(analysis));
            }
        }
    }

    /// The definition's text. Raises `SourceUnavailable` or `SourceChanged`.
    pub fn definition(&self, py: Python<'_>) -> PyResult<&Definition> {
        self.parsed(py)?.definition(py)
    }

    /// The definition's tree and text. Raises `SourceUnavailable` or `SourceChanged`.
    pub fn parsed(&self, py: Python<'_>) -> PyResult<&ParsedFunction> {
        match &self.source {
            Ok(source) => Ok(&source.0),
            Err(NoSource(exception, message)) => Err(exception.new_err(py, message)),
        }
    }

    /// The definition's tree; `None` if the reads came from the bytecode.
    pub fn tree(&self) -> Option<&Tree> {
        self.source.as_ref().ok().map(|source| source.0.tree())
    }

    /// The class whose name is put in front of the tree's private names, if it has any.
    pub fn private_class(&self) -> Option<&str> {
        self.source.as_ref().ok()?.0.private_class()
    }

    /// Every access in the tree. Few callers need more than the reads, so this is not kept.
    pub fn activity(&self) -> Option<Activity> {
        self.source.as_ref().ok().map(Source::activity)
    }

    /// The reads of the body.
    pub fn reads(&self) -> &Reads {
        &self.reads
    }

    /// One of the reads' identifiers, as an interned string.
    #[inline]
    pub fn identifier<'py>(&self, py: Python<'py>, symbol: Symbol) -> &Bound<'py, PyString> {
        let object = &self.identifiers[symbol].object;
        let known = object.get().unwrap_or_else(|| {
            // Interning may wait for another thread, so it is done outside the lock.
            let interned = PyString::intern(py, &self.reads.symbols()[symbol]).unbind();
            object.get_or_init(|| interned)
        });
        known.bind(py)
    }

    /// The index of this variable in the function's closure.
    #[inline]
    pub fn cell_index(&self, symbol: Symbol) -> Option<usize> {
        self.identifiers[symbol].cell.map(|index| index as usize)
    }

    fn new(function: &Bound<'_, PyFunction>, code: &Bound<'_, PyAny>) -> PyResult<Self> {
        let source = Source::of(function)?;
        let reads = match &source {
            Ok(source) => source.activity().into_reads(source.0.tree()),
            Err(_) => {
                Decoded::new(&copy_code(code)?.program, instruction_set(code.py())?).read(Purpose::Listing).0
            }
        };
        let identifiers = identifiers(&reads, code)?;
        Ok(Self { source, reads, identifiers })
    }
}

fn identifiers(reads: &Reads, code: &Bound<'_, PyAny>) -> PyResult<Table<Symbol, Identifier>> {
    let mut identifiers: Table<_, Identifier> =
        reads.symbols().iter().map(|_| Identifier::default()).collect();
    for (index, name) in Code::cast(code.clone())?.free_variables().iter().enumerate() {
        if let Some(symbol) = reads.symbols().find(&name.cast::<PyString>()?.to_string_lossy()) {
            identifiers[symbol].cell = Some(index as u32);
        }
    }
    Ok(identifiers)
}

impl Source {
    fn of(function: &Bound<'_, PyFunction>) -> PyResult<Result<Self, NoSource>> {
        let py = function.py();
        let error = match parse_function(function) {
            Ok(parsed) => return Ok(Ok(Self(parsed))),
            Err(error) => error,
        };
        match [Exception::SourceChanged, Exception::SourceUnavailable]
            .into_iter()
            .find(|class| class.matches(py, &error))
        {
            Some(exception) => Ok(Err(NoSource(exception, error.value(py).to_string()))),
            None => Err(error),
        }
    }

    fn activity(&self) -> Activity {
        let options = Options::default().live_function(self.0.private_class());
        Activity::with_options(self.0.tree(), options.deferred_annotations(cfg!(Py_3_14)))
    }
}
