//! The outside names that a code object reads, as dotted chains: a simple view of `livescope-bytecode`'s reads.

use livescope_activity::{Origin, ReadId, Reads, Step, Usage};
use livescope_anno::Table;
use livescope_bytecode::cpython::{copy_code, instruction_set};
use livescope_bytecode::{Decoded, Details, Purpose};
use pyo3::prelude::*;

/// What a code object and the code nested in it read and import.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CodeReads {
    /// In source order.
    pub chains: Vec<Chain>,
    /// In source order.
    pub imports: Vec<CodeImport>,
}

/// A read of a global, a closure variable or a parameter, and of the attributes that follow it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Chain {
    /// The variable. Private names are mangled, here and in `attributes`.
    pub root: String,
    /// Whether the root is in the function's closure.
    pub is_closure: bool,
    /// Whether the root is a parameter of the function itself.
    pub is_parameter: bool,
    /// `["linalg", "norm"]` for `np.linalg.norm`.
    pub attributes: Vec<String>,
    /// The first part that the code may have stored to or deleted by then: 0 is the root, 1 the first attribute.
    pub reassigned_from: Option<usize>,
    /// Whether the whole chain is known to be called.
    pub is_called: bool,
    /// From 1.
    pub line: u32,
    /// In UTF-8 bytes from 0. It is 0 if the code has no columns.
    pub column: u32,
}

/// An `import` statement.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CodeImport {
    /// Without leading dots.
    pub module: String,
    /// The number of leading dots.
    pub level: u32,
    /// The names after `from module import`.
    pub members: Vec<String>,
}

/// Reads `code`, which must be a code object, and all code nested in it.
pub fn read_bytecode(code: &Bound<'_, PyAny>) -> PyResult<CodeReads> {
    let program = copy_code(code)?.program;
    let (reads, details) = Decoded::new(&program, instruction_set(code.py())?).read(Purpose::Listing);
    let mut is_continued = Table::filled(false, reads.iter().len());
    for (_, read) in reads.iter() {
        if let Step::Attribute { base, .. } = read.step {
            is_continued[base] = true;
        }
    }
    let chains = reads.iter().filter(|&(id, _)| !is_continued[id]).filter_map(|(id, _)| chain(&reads, id));
    Ok(CodeReads { chains: chains.collect(), imports: imports(&reads, &details) })
}

/// The chain that ends with `last`, unless it has a subscript or starts from a local variable.
fn chain(reads: &Reads, last: ReadId) -> Option<Chain> {
    let mut parts: Vec<_> = std::iter::successors(Some(&reads[last]), |read| match read.step {
        Step::Attribute { base, .. } => Some(&reads[base]),
        _ => None,
    })
    .collect();
    parts.reverse();
    let Step::Variable(root) = parts[0].step else { return None };
    let root = &reads[root];
    let attributes = parts.iter().filter_map(|read| match read.step {
        Step::Attribute { name, .. } => Some(reads.symbols()[name].to_owned()),
        _ => None,
    });
    matches!(root.origin, Origin::Global | Origin::Outer | Origin::Parameter).then(|| Chain {
        root: reads.symbols()[root.name].to_owned(),
        is_closure: root.origin == Origin::Outer,
        is_parameter: root.origin == Origin::Parameter,
        attributes: attributes.collect(),
        reassigned_from: parts.iter().position(|read| read.reassigned),
        is_called: reads[last].usage == Usage::Called,
        line: parts[0].position.line,
        column: parts[0].position.column,
    })
}

fn imports(reads: &Reads, details: &Details) -> Vec<CodeImport> {
    let mut all: Vec<_> = details.import_positions.iter().zip(reads.imports()).collect();
    all.sort_by_key(|&(position, _)| position);
    let statements = all.chunk_by(|(at, one), (other_at, other)| {
        (at, &one.module, one.level) == (other_at, &other.module, other.level)
    });
    let statement = |names: &[(_, &livescope_activity::Import)]| CodeImport {
        module: names[0].1.module.clone(),
        level: names[0].1.level,
        members: names
            .iter()
            .filter_map(|(_, name)| Some(reads.symbols()[name.member?].to_owned()))
            .collect(),
    };
    statements.map(statement).collect()
}
