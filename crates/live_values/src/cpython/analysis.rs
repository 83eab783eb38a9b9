//! What depends only on a code object, worked out once for it.

use std::sync::{Arc, OnceLock};

use livescope_activity::{Activity, Options, Origin, Reads, ReadsBuilder, Usage};
use livescope_anno::Table;
use livescope_cache::cpython::WeakMap;
use livescope_inspect_compat::cpython::{function_source, read_bytecode};
use livescope_runtime::{Exception, intern};
use livescope_syntax::cpython::parse_definition;
use livescope_syntax::text::Definition;
use livescope_syntax::{Position, Symbol, Tree};
use pyo3::exceptions::PySyntaxError;
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyString, PyTuple};

use super::private_class::private_class;

static BY_CODE: WeakMap<Arc<Analysis>> = WeakMap::new();

/// The text, tree and reads of a code object. It holds no live value.
pub struct Analysis {
    source: Result<Source, NoSource>,
    reads: Reads,
    identifiers: Table<Symbol, Identifier>,
}

struct Source {
    definition: Definition,
    tree: Tree,
    private_class: Option<String>,
}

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
            // Another thread may have given the function other code while its source was being read.
            if code_now()?.is(&code) {
                return BY_CODE.insert(&code, Arc::new(analysis));
            }
        }
    }

    /// The definition's text. Raises `SourceUnavailable` or `SourceChanged`.
    pub fn definition(&self, py: Python<'_>) -> PyResult<&Definition> {
        match &self.source {
            Ok(source) => Ok(&source.definition),
            Err(NoSource(exception, message)) => Err(exception.new_err(py, message)),
        }
    }

    /// The definition's tree; `None` if the reads came from the bytecode.
    pub fn tree(&self) -> Option<&Tree> {
        self.source.as_ref().ok().map(|source| &source.tree)
    }

    /// The class whose name is put in front of the tree's private names, if it has any.
    pub fn private_class(&self) -> Option<&str> {
        self.source.as_ref().ok()?.private_class.as_deref()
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

    /// Where the function's closure has the variable of this name.
    #[inline]
    pub fn cell_index(&self, symbol: Symbol) -> Option<usize> {
        self.identifiers[symbol].cell.map(|index| index as usize)
    }

    fn new(function: &Bound<'_, PyFunction>, code: &Bound<'_, PyAny>) -> PyResult<Self> {
        let source = Source::of(function, code)?;
        let reads = match &source {
            Ok(source) => source.activity().into_reads(&source.tree),
            Err(_) => reads_in_bytecode(code)?,
        };
        let mut identifiers: Table<_, Identifier> =
            reads.symbols().iter().map(|_| Identifier::default()).collect();
        let free_variables = code.getattr(intern!(code.py(), "co_freevars"))?.cast_into::<PyTuple>()?;
        for (index, name) in free_variables.iter().enumerate() {
            if let Some(symbol) = reads.symbols().find(&name.cast::<PyString>()?.to_string_lossy()) {
                identifiers[symbol].cell = Some(index as u32);
            }
        }
        Ok(Self { source, reads, identifiers })
    }
}

impl Source {
    fn of(function: &Bound<'_, PyFunction>, code: &Bound<'_, PyAny>) -> PyResult<Result<Self, NoSource>> {
        let py = function.py();
        let parsed = function_source(function)
            .and_then(|definition| Ok((parse_definition(py, &definition)?, definition)));
        let error = match parsed {
            Ok((tree, definition)) => {
                return Ok(Ok(Self { private_class: private_class(code, &tree)?, definition, tree }));
            }
            Err(error) => error,
        };
        if error.is_instance_of::<PySyntaxError>(py) {
            let message =
                format!("the text found for this function is not what was compiled: {}", error.value(py));
            return Ok(Err(NoSource(Exception::SourceChanged, message)));
        }
        match [Exception::SourceChanged, Exception::SourceUnavailable]
            .into_iter()
            .find(|class| class.matches(py, &error))
        {
            Some(exception) => Ok(Err(NoSource(exception, error.value(py).to_string()))),
            None => Err(error),
        }
    }

    fn activity(&self) -> Activity {
        let options = Options::default().live_function(self.private_class.as_deref());
        Activity::with_options(&self.tree, options.deferred_annotations(cfg!(Py_3_14)))
    }
}

fn reads_in_bytecode(code: &Bound<'_, PyAny>) -> PyResult<Reads> {
    let (found, mut reads) = (read_bytecode(code)?, ReadsBuilder::default());
    for chain in &found.chains {
        let origin = match (chain.is_parameter, chain.is_closure) {
            (true, _) => Origin::Parameter,
            (_, true) => Origin::Outer,
            _ => Origin::Global,
        };
        let usage = if chain.is_called { Usage::Called } else { Usage::Escapes };
        let position = Position { line: chain.line, column: chain.column };
        reads.chain((&chain.root, origin), &chain.attributes, chain.reassigned_from, usage, position);
    }
    for import in &found.imports {
        if import.members.is_empty() {
            reads.import(&import.module, import.level, None);
        }
        import.members.iter().for_each(|member| reads.import(&import.module, import.level, Some(member)));
    }
    Ok(reads.finish())
}
