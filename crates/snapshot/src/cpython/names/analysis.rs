//! What a key needs to know about a code object, worked out once from its bytecode.

use std::sync::{Arc, OnceLock};

use livescope_activity::{Origin, Reads, Step, Usage};
use livescope_anno::Table;
use livescope_bytecode::cpython::{copy_code, instruction_set};
use livescope_bytecode::{Decoded, Details, Purpose};
use livescope_cache::cpython::WeakMap;
use livescope_runtime::code::Code;
use livescope_syntax::Symbol;
use pyo3::prelude::*;
use pyo3::types::PyString;

static BY_CODE: WeakMap<Arc<BytecodeAnalysis>> = WeakMap::new();

/// It holds no live value.
pub(crate) struct BytecodeAnalysis {
    /// That of the code's canonical form.
    pub digest: [u8; 32],
    /// By the names of their definitions. The digest leaves them out.
    pub exposed_docstrings: Vec<(String, Vec<u8>)>,
    pub reads: Reads,
    pub details: Details,
    identifiers: Table<Symbol, OnceLock<Py<PyString>>>,
}

impl BytecodeAnalysis {
    pub fn of(code: &Bound<'_, PyAny>) -> PyResult<Arc<Self>> {
        if let Some(known) = BY_CODE.get(code) {
            return Ok(known);
        }
        let program = copy_code(code)?.program;
        let decoded = Decoded::new(&program, instruction_set(code.py())?);
        let (reads, details) = decoded.read(Purpose::Key);
        let identifiers = reads.symbols().iter().map(|_| OnceLock::new()).collect();
        let exposed_docstrings =
            super::nested_docstrings::exposed(Code::cast(code.clone())?, &reads, &details)?;
        let analysis = Self { digest: decoded.digest(), exposed_docstrings, reads, details, identifiers };
        BY_CODE.insert(code, Arc::new(analysis))
    }

    pub fn text(&self, symbol: Symbol) -> &str {
        &self.reads.symbols()[symbol]
    }

    /// One of the reads' identifiers, as an interned string.
    #[inline]
    pub fn identifier<'py>(&self, py: Python<'py>, symbol: Symbol) -> &Bound<'py, PyString> {
        let known = self.identifiers[symbol].get().unwrap_or_else(|| {
            // Interning may wait for another thread, so it is done outside the lock.
            let interned = PyString::intern(py, self.text(symbol)).unbind();
            self.identifiers[symbol].get_or_init(|| interned)
        });
        known.bind(py)
    }

    /// The name of the variable or attribute that a step reads.
    pub fn last_name(&self, step: Step) -> Option<&str> {
        match step {
            Step::Variable(variable) => Some(self.text(self.reads[variable].name)),
            Step::Attribute { name, .. } => Some(self.text(name)),
            _ => None,
        }
    }

    /// Whether the code passes on, returns or stores this parameter or its class.
    pub fn hands_on_parameter(&self, name: &str) -> bool {
        self.reads.iter().any(|(_, read)| {
            let step = match read.step {
                Step::Attribute { base, name } if self.text(name) == "__class__" => self.reads[base].step,
                step => step,
            };
            matches!(step, Step::Variable(variable) if self.reads[variable].origin == Origin::Parameter)
                && read.usage == Usage::Escapes
                && self.last_name(step) == Some(name)
        })
    }
}
