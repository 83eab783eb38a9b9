//! The control flow graph of one function, with each event translated into its effect on variables.

use std::ops::Range;

use livescope_activity::graph::{BlockId, Event, Graph};
use livescope_activity::{AccessId, Activity, Mode, ScopeId, ScopeKind};
use livescope_anno::{Id, NodeId, SharedSet, Table, define_id};
use livescope_syntax::{Kind, Tree};

use crate::closures::{Closures, Runs};
use crate::statement::{Statement, StatementId};
use crate::variables::Variables;
use crate::{DefinitionId, VariableId};

define_id! {
    /// A [`Frame`].
    pub(crate) struct FrameId;
}

/// What happens to variables at one point. Only `Read` and `Mutate` may name another frame's variable.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Effect {
    /// The node is the `Name`, unless the read is implied, as that of `self` by `super()`.
    Read(VariableId, Option<NodeId>),
    /// `locals()` and the like.
    ReadAll,
    Store(VariableId, DefinitionId),
    Delete(VariableId),
    /// An attribute or item that is reached from the variable is stored or deleted.
    Mutate(VariableId),
    /// From here on, a nested frame may read the variable at any time.
    NestedRead(VariableId),
    NestedStore(VariableId, DefinitionId),
    NestedDelete(VariableId),
    Enter(StatementId),
    Leave(StatementId),
}

pub(crate) struct Frame {
    pub graph: Graph,
    pub effects: Vec<Effect>,
    /// The index in `effects` at which each block starts, plus a final end index.
    starts: Vec<usize>,
    /// The variables that it owns.
    pub owned: Vec<VariableId>,
    pub owned_set: SharedSet,
    /// The owned variables that nested frames use.
    pub shared: Vec<VariableId>,
    /// Outer variables that this frame writes or a nested frame uses. They may be read at any time, so they are
    /// live throughout.
    pub always_live: Vec<VariableId>,
    /// Outer variables that this frame writes.
    pub outer_written: Vec<VariableId>,
    /// What is live at the start of each block.
    pub live_in: Vec<SharedSet>,
}

impl Frame {
    /// The indexes in `effects` of a block's effects.
    pub fn effects_of(&self, block: BlockId) -> Range<usize> {
        self.starts[block.index()]..self.starts[block.index() + 1]
    }
}

/// Makes the frames of one tree.
pub(crate) struct Lowering<'a> {
    tree: &'a Tree,
    activity: &'a Activity,
    variables: &'a Variables,
    closures: Closures<'a>,
    /// The scope of each class statement, in the order of their nodes.
    classes: Vec<(NodeId, ScopeId)>,
    /// Each frame's variables, indexed by its scope.
    owned: Table<ScopeId, Vec<VariableId>>,
    pub statements: Table<StatementId, Statement>,
    pub frames: Table<FrameId, Frame>,
}

impl<'a> Lowering<'a> {
    pub fn new(tree: &'a Tree, activity: &'a Activity, variables: &'a Variables) -> Self {
        let classes = activity.scopes().iter().filter(|(_, scope)| scope.kind == ScopeKind::Class);
        let mut classes: Vec<_> = classes.map(|(id, scope)| (scope.node, id)).collect();
        classes.sort_unstable();
        let mut owned = Table::filled(Vec::new(), activity.scopes().len());
        for (id, variable) in variables.variables.iter() {
            variable.owner.inspect(|&owner| owned[owner].push(id));
        }
        let closures = Closures::of(tree, activity, variables);
        Self {
            tree,
            activity,
            variables,
            closures,
            classes,
            owned,
            statements: Table::new(),
            frames: Table::new(),
        }
    }

    pub fn add_frame(&mut self, graph: &Graph) {
        let mut frame = Frame {
            graph: graph.clone(),
            effects: Vec::with_capacity(graph.blocks().map(|block| graph.events(block).len()).sum()),
            starts: Vec::with_capacity(graph.blocks().len() + 1),
            owned: std::mem::take(&mut self.owned[graph.scope()]),
            owned_set: SharedSet::new(self.variables.variables.len() as u32),
            shared: Vec::new(),
            always_live: Vec::new(),
            outer_written: Vec::new(),
            live_in: Vec::new(),
        };
        frame.owned.iter().for_each(|variable| frame.owned_set.insert(variable.index() as u32));
        frame.shared.extend(frame.owned.iter().filter(|&&id| self.variables.variables[id].facts.is_shared));
        // The statements that have started and not ended.
        let mut open = Vec::new();
        for block in graph.blocks() {
            frame.starts.push(frame.effects.len());
            graph.events(block).iter().for_each(|&event| self.event(event, block, &mut open, &mut frame));
        }
        if graph.scope().index() == 0 {
            // A module's variables outlast its code.
            frame.effects.push(Effect::ReadAll);
        }
        frame.starts.push(frame.effects.len());
        for list in [&mut frame.always_live, &mut frame.outer_written] {
            list.sort_unstable();
            list.dedup();
        }
        self.frames.push(frame);
    }

    fn event(&mut self, event: Event, block: BlockId, open: &mut Vec<StatementId>, frame: &mut Frame) {
        match event {
            Event::Access(access) => self.access(access.index(), self.activity[access].mode, frame),
            Event::Unbind(store) => self.write(store.index(), Mode::Delete, frame),
            Event::Defer(nested) => self.nested_frame(&self.activity.graphs()[nested], frame),
            Event::MakeClass(class) => {
                frame.effects.extend(self.variables.in_scope[class].iter().map(|&id| Effect::Read(id, None)));
            }
            Event::Enter(node) => {
                let scope = open.last().map_or(frame.graph.scope(), |&outer| self.scope_inside(outer));
                let id =
                    self.statements.push(Statement::new(node, scope, self.frames.next_id(), block, frame));
                frame.effects.push(Effect::Enter(id));
                open.push(id);
            }
            Event::Iterate(_) => _ = open.last().inspect(|&&id| self.statements[id].loop_head = Some(block)),
            Event::Leave(_) => {
                let id = open.pop().expect("a statement ends after it starts");
                let statement = &mut self.statements[id];
                (statement.last_block, statement.effects.end) = (block, frame.effects.len());
                frame.effects.push(Effect::Leave(id));
            }
            _ => unreachable!("the two crates are released together"),
        }
    }

    /// The scope of the statements inside `statement`.
    fn scope_inside(&self, statement: StatementId) -> ScopeId {
        let Statement { node, scope, .. } = self.statements[statement];
        self.classes.binary_search_by_key(&node, |&(class, _)| class).map_or(scope, |at| self.classes[at].1)
    }

    fn access(&self, index: usize, mode: Mode, frame: &mut Frame) {
        let Some(id) = self.variables.accesses[index].0 else {
            if matches!(mode, Mode::Store | Mode::Delete) {
                let root = self.activity.root(AccessId::from_index(index));
                frame.effects.extend(self.variables.accesses[root.index()].0.map(Effect::Mutate));
            }
            return;
        };
        // `del x` fails if `x` is unbound, so it counts as a read too.
        if matches!(mode, Mode::Read | Mode::Delete) {
            let node = self.activity.accesses()[index].node;
            frame.effects.push(Effect::Read(id, Some(node)));
            frame
                .effects
                .extend(self.variables.variables[id].fallback.map(|global| Effect::Read(global, None)));
            self.implied_reads(id, node, frame);
            self.helper_reads(id, frame);
        }
        if matches!(mode, Mode::Store | Mode::Parameter | Mode::Delete) {
            self.write(index, mode, frame);
        }
    }

    /// Calling a local helper reads what the helper reads.
    fn helper_reads(&self, helper: VariableId, frame: &mut Frame) {
        frame
            .effects
            .extend(self.closures.read_by_calling(helper).into_iter().map(|id| Effect::Read(id, None)));
    }

    fn write(&self, index: usize, mode: Mode, frame: &mut Frame) {
        let (Some(id), definition) = self.variables.accesses[index] else { return };
        if self.variables.variables[id].owner == Some(frame.graph.scope()) {
            let definition = definition.filter(|_| mode != Mode::Delete);
            frame
                .effects
                .push(definition.map_or(Effect::Delete(id), |definition| Effect::Store(id, definition)));
        } else {
            frame.always_live.push(id);
            frame.outer_written.push(id);
        }
    }

    /// Some builtins read their caller's variables.
    fn implied_reads(&self, id: VariableId, node: NodeId, frame: &mut Frame) {
        let (tree, variable) = (self.tree, &self.variables.variables[id]);
        if variable.scope.index() != 0 {
            return;
        }
        // A callee is the first child of its call.
        let call =
            node.index().checked_sub(1).map(NodeId::from_index).filter(|&call| tree.kind(call) == Kind::Call);
        let has_no_arguments = || {
            call.is_some_and(|call| {
                tree.children(call).skip(1).all(|argument| tree.kind(argument) == Kind::Starred)
            })
        };
        match &self.activity.symbols()[variable.name] {
            "locals" | "eval" | "exec" => frame.effects.push(Effect::ReadAll),
            "globals" if frame.graph.scope().index() == 0 => frame.effects.push(Effect::ReadAll),
            "vars" | "dir" if has_no_arguments() => frame.effects.push(Effect::ReadAll),
            "super" if has_no_arguments() => {
                let first = frame.graph.accesses().start;
                let is_parameter = self.activity.accesses()[first].mode == Mode::Parameter;
                let receiver = self.variables.accesses[first].0.filter(|_| is_parameter);
                frame.effects.extend(receiver.map(|receiver| Effect::Read(receiver, None)));
            }
            _ => {}
        }
    }

    fn nested_frame(&self, nested: &Graph, frame: &mut Frame) {
        let Variables { variables, accesses, .. } = self.variables;
        for index in nested.accesses() {
            let (Some(id), definition) = accesses[index] else { continue };
            let access = &self.activity.accesses()[index];
            let reads = matches!(access.mode, Mode::Read | Mode::Delete);
            // The end of `except E as e` deletes `e`.
            let deletes = access.mode == Mode::Delete || self.tree.kind(access.node) == Kind::ExceptHandler;
            for id in [Some(id), variables[id].fallback.filter(|_| reads)].into_iter().flatten() {
                if variables[id].owner == Some(frame.graph.scope()) {
                    let stored = definition.filter(|_| access.mode == Mode::Store);
                    if reads && self.closures.escapes(access.frame(), frame.graph.scope()) {
                        frame.effects.push(Effect::NestedRead(id));
                    } else if reads && self.closures.runs[nested.scope()] == Runs::WhereCreated {
                        frame.effects.push(Effect::Read(id, None));
                        self.helper_reads(id, frame);
                    }
                    frame.effects.extend(stored.map(|definition| Effect::NestedStore(id, definition)));
                    frame.effects.extend(deletes.then_some(Effect::NestedDelete(id)));
                } else if variables[id].scope < nested.scope() {
                    // Outer scopes have the lower ids.
                    frame.always_live.push(id);
                }
            }
        }
    }
}
