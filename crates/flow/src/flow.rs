//! The results of the analyses for one tree.

use std::ops::Index;

use livescope_activity::{AccessId, Activity, Mode, ScopeId};
use livescope_anno::{Annotations, Id, NodeId, SharedSet, Table};
use livescope_syntax::{Symbols, Tree};

use crate::exits::{self, Exits};
use crate::frame::{Effect, Frame, FrameId, Lowering};
use crate::liveness::{self, Extent};
use crate::reaching::{self, join};
use crate::statement::{Statement, StatementId, is_bound};
use crate::variables::Variables;
use crate::{Definition, DefinitionId, Variable, VariableId};

/// The deepest nesting of loops in one function. Each level may cost a pass over the whole function.
pub const MAX_LOOP_DEPTH: usize = 100;

/// Why a tree has no [`Flow`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Loops are nested deeper than [`MAX_LOOP_DEPTH`].
    #[error("the code has more than {MAX_LOOP_DEPTH} loops inside one another")]
    TooManyLoops,
}

/// Liveness, reaching definitions and definite assignment for every frame of a tree.
///
/// Making it takes time close to linear in the size of the tree. The sets, which together can be quadratic, are
/// listed only when they are asked for. Index it with a [`VariableId`] or a [`DefinitionId`].
pub struct Flow {
    pub(crate) variables: Variables,
    pub(crate) frames: Table<FrameId, Frame>,
    pub(crate) statements: Table<StatementId, Statement>,
    pub(crate) first_copies: Annotations<StatementId>,
    pub(crate) exits: Annotations<Exits>,
    pub(crate) parents: Table<ScopeId, Option<ScopeId>>,
    uses: Annotations<Use>,
    symbols: Symbols,
}

/// What one node does with a variable.
enum Use {
    Store(DefinitionId),
    /// A read in the function that owns the variable, with the facts there; `None` if it is unreachable.
    OwnRead(VariableId, Option<SharedSet>),
    /// A read in any other function.
    SharedRead(VariableId),
}

impl Flow {
    /// Analyses the tree that `activity` was made from.
    pub fn of(tree: &Tree, activity: &Activity) -> Result<Self, Error> {
        Self::new(tree, activity, true)
    }

    /// Like [`Flow::of`], but definitions and definite assignment assume that nothing raises. No definition
    /// then reaches a handler. Liveness is unchanged.
    pub fn assuming_no_exceptions(tree: &Tree, activity: &Activity) -> Result<Self, Error> {
        Self::new(tree, activity, false)
    }

    fn new(tree: &Tree, activity: &Activity, may_raise: bool) -> Result<Self, Error> {
        if activity.graphs().values().iter().any(|graph| graph.loop_depth() > MAX_LOOP_DEPTH) {
            return Err(Error::TooManyLoops);
        }
        let variables = Variables::of(tree, activity);
        let mut lowering = Lowering::new(tree, activity, &variables);
        activity.graphs().values().iter().for_each(|graph| lowering.add_frame(graph));
        let Lowering { frames, mut statements, .. } = lowering;
        let mut first_copies = Annotations::new();
        for id in statements.ids().rev() {
            statements[id].next_copy = first_copies.set(statements[id].node, id);
        }
        let mut flow = Self {
            uses: uses(activity, &variables),
            exits: exits::find(tree),
            parents: activity.scopes().values().iter().map(|scope| scope.parent).collect(),
            symbols: activity.symbols().clone(),
            variables,
            frames,
            statements,
            first_copies,
        };
        flow.frames.ids().for_each(|frame| flow.solve(frame, may_raise));
        Ok(flow)
    }

    /// Every variable.
    pub fn variables(&self) -> &Table<VariableId, Variable> {
        &self.variables.variables
    }

    /// The variable that an access is of; `None` for an attribute or an item.
    pub fn variable_of(&self, access: AccessId) -> Option<VariableId> {
        self.variables.accesses[access.index()].0
    }

    /// Every definition, grouped by variable.
    pub fn all_definitions(&self) -> &Table<DefinitionId, Definition> {
        &self.variables.definitions
    }

    /// The name of a variable, as it is written.
    pub fn name(&self, variable: VariableId) -> &str {
        &self.symbols[self[variable].name]
    }

    /// The names of some variables, sorted.
    pub fn names(&self, variables: &[VariableId]) -> Vec<&str> {
        let mut names: Vec<_> = variables.iter().map(|&variable| self.name(variable)).collect();
        names.sort_unstable();
        names
    }

    /// For a read or a deletion of a name, the definitions that may reach it. For a parameter or a store,
    /// including the target of `+=`, the definition that the node itself makes.
    ///
    /// Any definition of a variable may reach a read in a function that does not own it.
    pub fn definitions(&self, node: NodeId) -> Vec<DefinitionId> {
        let all_of = |id: VariableId| self[id].definitions.clone().map(DefinitionId::from_index);
        let (mut found, read) = match self.uses.get(node) {
            None | Some(Use::OwnRead(_, None)) => return Vec::new(),
            Some(&Use::Store(definition)) => return vec![definition],
            Some(&Use::SharedRead(id)) => (all_of(id).collect(), id),
            Some(&Use::OwnRead(id, Some(ref facts))) => {
                let (numbers, mut found) = (self[id].facts.definitions(), Vec::new());
                let definition = |fact| self[id].definitions.start + (fact - numbers.start) as usize;
                facts.for_each_in(numbers.clone(), |fact| {
                    found.push(DefinitionId::from_index(definition(fact)))
                });
                (found, id)
            }
        };
        if let Some(global) = self[read].fallback.filter(|_| !self.is_surely_bound(node)) {
            found.extend(all_of(global));
        }
        found
    }

    /// Whether a node reads or deletes one of its function's own variables, which is bound on every path there.
    pub fn is_surely_bound(&self, read: NodeId) -> bool {
        matches!(self.uses.get(read), Some(&Use::OwnRead(id, Some(ref facts))) if is_bound(self[id].facts, facts))
    }

    fn solve(&mut self, id: FrameId, may_raise: bool) {
        let Self { variables, frames, statements, uses, .. } = self;
        let frame = &frames[id];
        reaching::solve(frame, variables, may_raise, |effect, facts| match effect {
            Effect::Enter(statement) => statements[statement].facts = Some(facts.clone()),
            Effect::Leave(statement) => statements[statement].facts_after = Some(facts.clone()),
            Effect::Read(_, Some(node)) => {
                if let Some(Use::OwnRead(_, known)) = uses.get_mut(node) {
                    join(known, facts);
                }
            }
            _ => {}
        });
        let extent =
            Extent { blocks: frame.graph.entry()..=frame.graph.exit(), effects: 0..frame.effects.len() };
        frames[id].live_in =
            liveness::solve(frame, &extent, variables.variables.len(), |effect, live| match effect {
                Effect::Enter(statement) => statements[statement].live_before = live.clone(),
                Effect::Leave(statement) => statements[statement].live_after = live.clone(),
                _ => {}
            });
    }
}

fn uses(activity: &Activity, variables: &Variables) -> Annotations<Use> {
    let mut uses = Annotations::new();
    // The store of `x += 1` comes after its read, and replaces it.
    for (access, &(variable, definition)) in activity.accesses().iter().zip(&variables.accesses) {
        let found = match (access.mode, variable, definition) {
            (Mode::Store | Mode::Parameter, _, Some(definition)) => Use::Store(definition),
            (Mode::Read | Mode::Delete, Some(id), _) => match variables.variables[id].owner {
                Some(owner) if owner == access.frame() => Use::OwnRead(id, None),
                _ => Use::SharedRead(id),
            },
            _ => continue,
        };
        uses.set(access.node, found);
    }
    uses
}

impl Index<VariableId> for Flow {
    type Output = Variable;

    #[inline]
    fn index(&self, variable: VariableId) -> &Variable {
        &self.variables.variables[variable]
    }
}

impl Index<DefinitionId> for Flow {
    type Output = Definition;

    #[inline]
    fn index(&self, definition: DefinitionId) -> &Definition {
        &self.variables.definitions[definition]
    }
}
