//! The annotations that the `flow` pass gives a node.

use std::sync::Arc;

use livescope::activity::Activity;
use livescope::anno::{NodeId, Table};
use livescope::flow::{DefinitionId, Flow, VariableId, is_block};
use livescope::syntax::{Kind, Tree};
use livescope_runtime::{Exception, Once, intern};
use pyo3::prelude::*;
use pyo3::types::frozenset::PyFrozenSetBuilder;
use pyo3::types::{PyFrozenSet, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};

use super::block::PyBlock;
use crate::anno::{Analysis, Key, KeySet};
use crate::qual_names::NameObjects;

type Object<'py> = Bound<'py, PyAny>;

const STATEMENT_KEYS: KeySet =
    KeySet::of(&[Key::LiveIn, Key::LiveOut, Key::DefinedIn, Key::SurelyBoundIn, Key::SurelyBoundOut]);

/// The keys that a node gets. They are known before the analysis has run.
#[inline]
pub fn keys_at(tree: &Tree, node: NodeId) -> KeySet {
    match tree.kind(node) {
        Kind::Name | Kind::Arg => {
            KeySet::of(&[Key::Definitions]).with_if(Key::IsSurelyBound, tree.is_load(node))
        }
        kind if kind.is_statement() => STATEMENT_KEYS.with_if(Key::Block, is_block(kind)),
        _ => KeySet::default(),
    }
}

/// The flow of one tree, with the objects that its annotations are made of.
pub struct FlowAnnotations {
    flow: Flow,
    names: Arc<NameObjects>,
    definitions: Table<DefinitionId, Py<PyAny>>,
}

impl FlowAnnotations {
    /// `object_of` gives the `ast` object of each node that binds a name.
    pub fn new<'a, 'py: 'a>(
        py: Python<'py>,
        tree: &Tree,
        activity: &Activity,
        names: Arc<NameObjects>,
        definition_factory: Option<Object<'py>>,
        object_of: impl Fn(NodeId) -> Option<&'a Object<'py>>,
    ) -> PyResult<Self> {
        static DEFINITION: Once<Py<PyAny>> = Once::new();
        let flow = Flow::of(tree, activity)
            .map_err(|error| Exception::LimitExceeded.new_err(py, error.to_string()))?;
        let factory = definition_factory
            .as_ref()
            .map_or_else(|| DEFINITION.import(py, "livescope.flow", "Definition"), Ok)?;
        let definitions = flow.all_definitions().values().iter().map(|definition| {
            let object = factory.call0()?;
            object.setattr(intern!(py, "node"), object_of(definition.node))?;
            Ok(object.unbind())
        });
        Ok(Self { definitions: definitions.collect::<PyResult<_>>()?, flow, names })
    }

    fn block(&self, py: Python<'_>, node: NodeId) -> PyResult<PyBlock> {
        let block = self.flow.block(node).unwrap_or_default();
        Ok(PyBlock {
            inputs: self.set(py, &block.inputs)?,
            outputs: self.set(py, &block.outputs)?,
            carried: self.set(py, &block.carried)?,
            maybe_unbound: self.set(py, &block.maybe_unbound)?,
            mutated: self.set(py, &block.mutated)?,
            exits: PyFrozenSet::new(py, block.exits.iter().map(|exit| exit.as_str()))?.unbind(),
        })
    }

    fn set(&self, py: Python<'_>, variables: &[VariableId]) -> PyResult<Py<PyFrozenSet>> {
        let mut set = PyFrozenSetBuilder::new(py)?;
        for &id in variables {
            set.add(self.names.symbol(py, self.flow[id].name, self.flow.name(id))?)?;
        }
        Ok(set.finalize().unbind())
    }
}

impl Analysis for FlowAnnotations {
    fn value<'py>(&self, py: Python<'py>, node: NodeId, key: Key) -> PyResult<Object<'py>> {
        let variables = match key {
            Key::LiveIn => self.flow.live_in(node),
            Key::LiveOut => self.flow.live_out(node),
            Key::DefinedIn => self.flow.defined_in(node),
            Key::SurelyBoundIn => self.flow.surely_bound_in(node),
            Key::SurelyBoundOut => self.flow.surely_bound_out(node),
            Key::IsSurelyBound => return self.flow.is_surely_bound(node).into_bound_py_any(py),
            Key::Block => return self.block(py, node)?.into_bound_py_any(py),
            _ => {
                let found = self.flow.definitions(node);
                return Ok(PyTuple::new(py, found.iter().map(|&id| &self.definitions[id]))?.into_any());
            }
        };
        self.set(py, &variables)?.into_bound_py_any(py)
    }

    fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.definitions.values().iter().try_for_each(|definition| visit.call(definition))
    }
}
