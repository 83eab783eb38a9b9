//! The table of reads: all that is needed to find their values.

use std::ops::Index;

use ahash::AHashMap;
use livescope_anno::Table;
use livescope_qual_names::{Names, QualName};
use livescope_syntax::Symbols;

use crate::{Import, Key, Read, ReadId, Step, Variable, VariableId};

/// The reads of a function or tree. Index it with a [`ReadId`] or a [`VariableId`].
#[derive(Clone, Debug, Default)]
pub struct Reads {
    pub(crate) reads: Table<ReadId, Read>,
    pub(crate) variables: Table<VariableId, Variable>,
    pub(crate) order: Vec<ReadId>,
    pub(crate) imports: Vec<Import>,
    pub(crate) names: Names,
    pub(crate) symbols: Symbols,
}

impl Reads {
    /// Every read, in source order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (ReadId, &Read)> + ExactSizeIterator {
        self.reads.iter()
    }

    /// Every read, each after those that its value is made from.
    pub fn evaluation_order(&self) -> &[ReadId] {
        &self.order
    }

    /// Every imported name, whether or not it is read.
    pub fn imports(&self) -> &[Import] {
        &self.imports
    }

    /// The names that reads refer to.
    pub fn names(&self) -> &Names {
        &self.names
    }

    /// The identifiers that names and steps refer to.
    pub fn symbols(&self) -> &Symbols {
        &self.symbols
    }

    /// The name of a read, as written.
    pub fn qual_name(&self, read: ReadId) -> QualName {
        self.names.qual_name(self[read].name, &self.symbols)
    }

    pub(crate) fn link_equal_reads(&mut self) {
        let mut firsts = AHashMap::with_capacity(self.order.len() / 2);
        let mut of_variables = Table::filled([None; 2], self.variables.len());
        for &id in &self.order {
            let first = |read: ReadId| self.reads[read].same_as.unwrap_or(read);
            let step = match self.reads[id].step {
                Step::Attribute { base, name } => Step::Attribute { base: first(base), name },
                Step::Item { base, key: Key::Read(key) } => {
                    Step::Item { base: first(base), key: Key::Read(first(key)) }
                }
                Step::Item { base, key } => Step::Item { base: first(base), key },
                variable => variable,
            };
            let read = &mut self.reads[id];
            let first = match step {
                Step::Variable(variable) => {
                    of_variables[variable][usize::from(read.reassigned)].get_or_insert(id)
                }
                _ => firsts.entry((step, read.reassigned)).or_insert(id),
            };
            read.same_as = Some(*first).filter(|&first| first != id);
        }
    }
}

impl Index<ReadId> for Reads {
    type Output = Read;

    #[inline]
    fn index(&self, id: ReadId) -> &Read {
        &self.reads[id]
    }
}

impl Index<VariableId> for Reads {
    type Output = Variable;

    #[inline]
    fn index(&self, id: VariableId) -> &Variable {
        &self.variables[id]
    }
}
