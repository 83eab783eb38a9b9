//! `Resolution.tree`: fresh `ast` nodes whose annotations are computed on demand.

use std::sync::Arc;

use livescope::activity::ReadId;
use livescope::anno::{self, Id, NodeId};
use livescope::live_values::cpython as live;
use livescope::namespace::cpython::name_of;
use livescope::syntax::cpython::to_ast;
use livescope::syntax::{Kind, Tree};
use livescope_runtime::Once;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};

use crate::activity::{self, Findings, Functions};
use crate::anno::{Analysis, Annotations, Field, Key, KeySet, Pending, SharedAnalysis};
use crate::flow::{self, FlowAnnotations};

type Object<'py> = Bound<'py, PyAny>;

/// The Python class whose `tree` this is.
pub trait Resolved: pyo3::PyClass<Frozen = pyo3::pyclass::boolean_struct::True> + Send + Sync {
    fn inner(&self) -> &live::Resolution;

    /// The `Reference` of each read.
    fn reference_objects<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyTuple>>;
}

/// What the nodes of one tree get their annotations from.
struct TreeAnalysis<R> {
    resolution: Py<R>,
    /// Set once the nodes exist.
    nodes: Arc<Once<Nodes>>,
    reads: Once<anno::Annotations<ReadId>>,
    findings: Once<Py<Findings>>,
    flow: Once<FlowAnnotations>,
}

/// The `ast` objects that annotations refer to.
struct Nodes {
    functions: Arc<Functions>,
    /// The nodes that may bind a name, last first. They are held strongly, since the caller may remove them from
    /// the tree before asking for a definition.
    binders: Vec<(NodeId, Py<PyAny>)>,
}

pub fn annotated_tree<'py, R: Resolved>(resolution: &Bound<'py, R>) -> PyResult<Object<'py>> {
    let (py, analysis) = (resolution.py(), resolution.get().inner().analysis());
    let tree = analysis.parsed(py)?.tree_with_exact_positions(py)?;
    let nodes = Arc::new(Once::new());
    let source = TreeAnalysis {
        resolution: resolution.clone().unbind(),
        nodes: nodes.clone(),
        reads: Once::new(),
        findings: Once::new(),
        flow: Once::new(),
    };
    let (source, field) = (Py::new(py, SharedAnalysis(Box::new(source)))?, Field::default());
    let (mut functions, mut binders) = (Functions::default(), Vec::new());
    let root = to_ast(py, &tree, |node, object, attributes| {
        functions.note(&tree, node, object)?;
        if may_bind(&tree, node) {
            binders.push((node, object.clone().unbind()));
        }
        attributes
            .set_item(field.name(py), Annotations::pending(Pending { analysis: source.clone_ref(py), node }))
    })?;
    nodes.get_or_init(py, || Nodes { functions: functions.finish(), binders });
    Ok(root)
}

fn may_bind(tree: &Tree, node: NodeId) -> bool {
    use Kind::*;
    match tree.kind(node) {
        Name => !tree.is_load(node),
        FunctionDef | AsyncFunctionDef | ClassDef => node != tree.root(),
        Arg | Alias | Global | Nonlocal | TypeVar | ParamSpec | TypeVarTuple => true,
        ExceptHandler | MatchAs | MatchStar | MatchMapping => tree.identifier(node).is_some(),
        _ => false,
    }
}

impl<R: Resolved> TreeAnalysis<R> {
    fn tree(&self) -> &Tree {
        self.resolution.get().inner().analysis().tree().expect("a tree was made from it")
    }

    /// The reference of a node that is a read in the body.
    fn reference(&self, py: Python<'_>, node: NodeId) -> Option<live::Reference<'_>> {
        let resolution = self.resolution.get().inner();
        let reads = self.reads.get_or_init(py, || {
            let mut reads = anno::Annotations::new();
            for (id, read) in resolution.analysis().reads().iter().rev() {
                read.node.map(|node| reads.set(node, id));
            }
            reads
        });
        reads.get(node).map(|&read| resolution.reference(read))
    }

    fn reference_keys(&self, py: Python<'_>, node: NodeId) -> KeySet {
        let Some(reference) = self.reference(py, node) else { return KeySet::default() };
        let (has_value, class) = (reference.value().is_some(), reference.class());
        KeySet::of(&[Key::Reference])
            .with_if(Key::LiveValue, has_value)
            .with_if(Key::ValueName, has_value)
            .with_if(Key::Class, class.is_some())
            .with_if(Key::ClassName, class.is_some_and(|class| name_of(class.bind(py)).is_some()))
    }

    fn findings<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, Findings>> {
        let make = || {
            let activity = self.resolution.get().inner().analysis().activity().expect("it has a tree");
            let functions = self.nodes.get(py).map(|nodes| nodes.functions.clone()).unwrap_or_default();
            Ok(Findings::new(py, self.tree().clone(), activity, functions, None)?.unbind())
        };
        Ok(self.findings.get_or_try_init(py, make)?.bind(py))
    }

    fn flow(&self, py: Python<'_>) -> PyResult<&FlowAnnotations> {
        self.flow.get_or_try_init(py, || {
            let Findings { tree, activity, names, .. } = self.findings(py)?.get();
            FlowAnnotations::new(py, tree, activity, names.clone(), None, |node| {
                let binders = &self.nodes.get(py)?.binders;
                Some(binders[binders.binary_search_by(|(other, _)| node.cmp(other)).ok()?].1.bind(py))
            })
        })
    }
}

/// The pass that a key belongs to.
enum Pass {
    Names,
    Scopes,
    Flow,
    Values,
}

impl Pass {
    fn of(key: Key) -> Self {
        use Key::*;
        match key {
            QualName | IsLocal | IsParameter | IsModified => Self::Names,
            Scope | ArgsScope | CondScope | IterateScope | BodyScope | OrelseScope | ArgsAndBodyScope => {
                Self::Scopes
            }
            LiveIn | LiveOut | DefinedIn | SurelyBoundIn | SurelyBoundOut | Block | Definitions
            | IsSurelyBound => Self::Flow,
            LiveValue | ValueName | Class | ClassName | Reference | ExtraLoopTest => Self::Values,
        }
    }
}

impl<R: Resolved> TreeAnalysis<R> {
    #[inline]
    fn keys_of(&self, py: Python<'_>, node: NodeId, pass: Pass) -> PyResult<KeySet> {
        Ok(match pass {
            Pass::Names => activity::name_keys(self.findings(py)?.get(), node),
            Pass::Scopes => activity::scope_keys(self.findings(py)?.get(), node),
            Pass::Flow => flow::keys_at(self.tree(), node),
            Pass::Values => self.reference_keys(py, node),
        })
    }
}

impl<R: Resolved> Analysis for TreeAnalysis<R> {
    fn keys(&self, py: Python<'_>, node: NodeId) -> PyResult<KeySet> {
        let mut passes = [Pass::Names, Pass::Scopes, Pass::Flow, Pass::Values].into_iter();
        passes.try_fold(KeySet::default(), |keys, pass| Ok(keys.with(self.keys_of(py, node, pass)?)))
    }

    fn has(&self, py: Python<'_>, node: NodeId, key: Key) -> PyResult<bool> {
        Ok(self.keys_of(py, node, Pass::of(key))?.contains(key))
    }

    fn value<'py>(&self, py: Python<'py>, node: NodeId, key: Key) -> PyResult<Object<'py>> {
        let reference = match Pass::of(key) {
            Pass::Names | Pass::Scopes => return activity::value(self.findings(py)?, node, key),
            Pass::Flow => return self.flow(py)?.value(py, node, key),
            Pass::Values => self.reference(py, node).expect("only a read has these keys"),
        };
        match key {
            Key::LiveValue => reference.value().into_bound_py_any(py),
            Key::ValueName => PyTuple::new(py, reference.fqn(py)?.unwrap_or_default())?.into_bound_py_any(py),
            Key::Class => reference.class().into_bound_py_any(py),
            Key::ClassName => {
                (reference.class().and_then(|class| name_of(class.bind(py))),).into_bound_py_any(py)
            }
            _ => self.resolution.get().reference_objects(py)?.get_item(reference.id().index()),
        }
    }

    fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.resolution)?;
        visit.call(self.findings.traversed())?;
        self.nodes
            .traversed()
            .iter()
            .flat_map(|nodes| &nodes.binders)
            .try_for_each(|(_, node)| visit.call(node))?;
        self.flow.traversed().map_or(Ok(()), |flow| flow.traverse(visit))
    }
}
