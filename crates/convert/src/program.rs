//! One function with its analyses, from which both converted forms are made.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use livescope_activity::{AccessId, Activity, Mode, Options, SlotId};
use livescope_anno::{Id, NodeId};
use livescope_flow::Flow;
use livescope_syntax::{Builder, Constant, Draft, Kind, Tree};

use crate::outline::Outline;
use crate::rewrite;

/// A function to convert.
pub struct Program {
    pub(crate) tree: Tree,
    pub(crate) activity: Activity,
    pub(crate) outline: Outline,
    pub(crate) names: HiddenNames,
    /// Every access, sorted by its node.
    pub(crate) accesses: Vec<(NodeId, AccessId)>,
    pub(crate) declared_globals: BTreeSet<SlotId>,
    pub(crate) free_variables: Vec<String>,
    private_class: Option<String>,
    /// These are not needed until something is traced.
    pub(crate) flow: OnceLock<Result<Flow, livescope_flow::Error>>,
    pub(crate) flow_without_exceptions: OnceLock<Result<Flow, livescope_flow::Error>>,
}

/// The variables that converted code adds. The user's code mentions none of them.
pub(crate) struct HiddenNames {
    pub runtime: String,
    pub frame: String,
    /// The parameter of a piece that assigns a loop's target.
    pub item: String,
}

/// A function that runs one segment, evaluates one operand, or assigns one loop's target.
#[non_exhaustive]
pub struct Piece {
    /// Its definition.
    pub tree: Tree,
    /// The variables that it shares with the direct form, mangled.
    pub variables: Vec<String>,
}

impl Program {
    /// `tree` is a `def` or a lambda. `private_class` is the class that its private names are mangled with, and
    /// `free_variables` are those of its code object.
    pub fn new(tree: Tree, private_class: Option<&str>, free_variables: Vec<String>) -> Self {
        let activity = Activity::with_options(&tree, Options::default().live_function(private_class));
        let numbered = activity.accesses().iter().enumerate();
        let mut accesses: Vec<_> =
            numbered.map(|(index, it)| (it.node, AccessId::from_index(index))).collect();
        accesses.sort_unstable();
        let declarations = activity.accesses().iter().filter(|access| access.mode == Mode::Global);
        let unused = |name: &str| {
            let mut name = name.to_owned();
            while tree.symbols().find(&name).is_some() {
                name.push('_');
            }
            name
        };
        Self {
            outline: Outline::of(&tree),
            names: HiddenNames { runtime: unused("ls__"), frame: unused("frame__"), item: unused("item__") },
            declared_globals: declarations.filter_map(|access| access.slot()).collect(),
            private_class: private_class.map(Into::into),
            flow: OnceLock::new(),
            flow_without_exceptions: OnceLock::new(),
            accesses,
            free_variables,
            activity,
            tree,
        }
    }

    /// The first function of a module, if it has one.
    pub fn of_module(module: &Tree) -> Option<Self> {
        let is_function =
            |&node: &NodeId| matches!(module.kind(node), Kind::FunctionDef | Kind::AsyncFunctionDef);
        let function = module.children(module.root()).find(is_function)?;
        Some(Self::new(Builder::new(module).finish(Draft::Source(function)), None, Vec::new()))
    }

    /// The function with hooks. It reads the runtime from a free variable.
    pub fn direct(&self) -> Tree {
        rewrite::direct(self)
    }

    /// The piece for one of [`Program::piece_nodes`].
    pub fn piece(&self, node: NodeId) -> Piece {
        rewrite::piece(self, node)
    }

    /// Each node that the runtime may need a piece for.
    pub fn piece_nodes(&self) -> impl Iterator<Item = NodeId> {
        let (tree, mut found) = (&self.tree, Vec::new());
        for node in tree.nodes().filter(|&node| !self.is_in_class_body(node)) {
            let segments = |field| self.outline.segments(self.child(node, field));
            match tree.kind(node) {
                Kind::ClassDef | Kind::Lambda => continue,
                // A function's first segment always runs directly.
                Kind::FunctionDef | Kind::AsyncFunctionDef => found.extend(segments("body").skip(1)),
                Kind::BoolOp | Kind::IfExp => found.extend(tree.children(node).skip(1)),
                Kind::Compare => found.extend(tree.children(node).skip(2)),
                kind => {
                    found.extend(
                        tree.children(node).take(1).filter(|_| matches!(kind, Kind::For | Kind::While)),
                    );
                    found.extend(["body", "orelse", "finalbody"].into_iter().flat_map(segments));
                }
            }
        }
        found.sort_unstable();
        found.into_iter()
    }

    /// The class that private names at `node` are mangled with.
    pub fn private_class_at(&self, node: NodeId) -> Option<&str> {
        let class = self.definitions_around(node).find(|&it| self.tree.kind(it) == Kind::ClassDef);
        class.and_then(|class| self.identifier(class)).or(self.private_class.as_deref())
    }

    /// The `def` or lambda in whose body `node` is.
    pub(crate) fn function_at(&self, node: NodeId) -> NodeId {
        let mut around = self.definitions_around(node);
        around.find(|&it| self.tree.kind(it) != Kind::ClassDef).unwrap_or(self.tree.root())
    }

    pub(crate) fn child(&self, node: NodeId, field: &str) -> Option<NodeId> {
        self.tree.children_in(node, field).next()
    }

    pub(crate) fn identifier(&self, node: NodeId) -> Option<&str> {
        self.tree.identifier(node).map(|name| &self.tree.symbols()[name])
    }

    /// The `elif` that follows an `if`.
    pub(crate) fn elif(&self, node: NodeId) -> Option<NodeId> {
        let mut orelse = self.tree.children_in(node, "orelse");
        let only = orelse.next().filter(|_| orelse.next().is_none());
        only.filter(|&it| self.tree.kind(node) == Kind::If && self.tree.kind(it) == Kind::If)
    }

    /// `while True`
    pub(crate) fn is_endless(&self, repeated: NodeId) -> bool {
        let test = self.child(repeated, "test").and_then(|test| self.tree.constant(test));
        self.tree.kind(repeated) == Kind::While
            && test.is_some_and(|it| *it == Constant::Bool(true) || *it == 1.into())
    }

    fn is_in_class_body(&self, node: NodeId) -> bool {
        let is_function = matches!(self.tree.kind(node), Kind::FunctionDef | Kind::AsyncFunctionDef);
        !is_function
            && self.definitions_around(node).next().is_some_and(|it| self.tree.kind(it) == Kind::ClassDef)
    }

    /// The functions, lambdas and classes in whose bodies `node` is, innermost first.
    fn definitions_around(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let (tree, outline) = (&self.tree, &self.outline);
        let is_body = move |&child: &NodeId| match tree.kind(outline.parent(child)) {
            _ if child == tree.root() => false,
            Kind::FunctionDef | Kind::AsyncFunctionDef | Kind::ClassDef => tree.kind(child).is_statement(),
            kind => kind == Kind::Lambda && tree.kind(child) != Kind::Arguments,
        };
        [node].into_iter().chain(outline.ancestors(node)).filter(is_body).map(|child| outline.parent(child))
    }
}
