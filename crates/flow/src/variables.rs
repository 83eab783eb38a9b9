//! The variables of a tree, and the places that bind them.
//!
//! A variable's *owner* is the frame that holds it. Stores are matched with reads only in that frame. A read in
//! any other frame may see any of the variable's definitions.
//!
//! ```python
//! def f():            # f owns x
//!     x = 1           # an own definition: it replaces the earlier ones
//!     def g():
//!         nonlocal x  # x is shared with g
//!         x = 2       # a nested definition: once g exists, it reaches every read in f
//! ```

use std::ops::Range;

use livescope_activity::{Access, Activity, Mode, ScopeId};
use livescope_anno::{Id, NodeId, Table, define_id};
use livescope_qual_names::Name;
use livescope_syntax::{Kind, Symbol, Tree};

define_id! {
    /// A [`Variable`].
    pub struct VariableId;
}

define_id! {
    /// A [`Definition`].
    pub struct DefinitionId;
}

/// A plain variable. All the uses of one name from outside the tree are one variable.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Variable {
    /// Its name as it is first written, among the activity's symbols.
    pub name: Symbol,
    /// The scope that holds it. For a name from outside, that is the top.
    pub scope: ScopeId,
    /// The frame that owns it; `None` for a name from outside that nothing in the tree binds.
    pub(crate) owner: Option<ScopeId>,
    /// For a member of a class, the global that is read while the member is unbound.
    pub(crate) fallback: Option<VariableId>,
    /// Those in the owning function come first, then those in closures.
    pub(crate) definitions: Range<usize>,
    pub(crate) facts: Facts,
}

/// A place where a variable is bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Definition {
    /// The `Name`, `arg`, `def`, `class`, `alias`, handler or pattern. A `global` or `nonlocal` statement stands
    /// for all that binds the variable outside the tree.
    pub node: NodeId,
    /// What it binds.
    pub variable: VariableId,
}

/// The bits that describe one variable in a set of facts. In order: it is unbound; one bit for each definition
/// that may reach; a closure may delete it; a closure may read it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Facts {
    first: u32,
    own_definitions: u32,
    all_definitions: u32,
    /// Whether another frame uses it. If not, the last two facts do not exist.
    pub is_shared: bool,
}

impl Facts {
    pub fn unbound(self) -> u32 {
        self.first
    }

    /// The facts that a store or deletion in the owning function removes.
    pub fn killed_by_write(self) -> Range<u32> {
        self.first..self.first + 1 + self.own_definitions
    }

    pub fn definitions(self) -> Range<u32> {
        self.first + 1..self.nested_deletion()
    }

    pub fn nested_deletion(self) -> u32 {
        self.first + 1 + self.all_definitions
    }

    /// A nested frame can store to it or delete it.
    pub fn nested_writes(self) -> Range<u32> {
        self.killed_by_write().end..self.nested_read()
    }

    pub fn nested_read(self) -> u32 {
        self.nested_deletion() + 1
    }

    pub fn nested_reads(self) -> Range<u32> {
        self.nested_read()..self.nested_read() + 1
    }
}

pub(crate) struct Variables {
    pub variables: Table<VariableId, Variable>,
    pub definitions: Table<DefinitionId, Definition>,
    /// For each access: its variable, unless it is of an attribute or item, and the definition that it makes.
    pub accesses: Vec<(Option<VariableId>, Option<DefinitionId>)>,
    /// The variables of each scope.
    pub in_scope: Table<ScopeId, Vec<VariableId>>,
    pub fact_count: u32,
}

impl Variables {
    pub fn of(tree: &Tree, activity: &Activity) -> Self {
        let mut this = Self {
            variables: Table::with_capacity(activity.symbols().iter().len()),
            definitions: Table::new(),
            accesses: vec![(None, None); activity.accesses().len()],
            in_scope: Table::filled(Vec::new(), activity.scopes().len()),
            fact_count: 0,
        };
        this.find_variables(tree, activity);
        this.find_definitions(activity);
        this
    }

    /// The fact that a variable has the value of `definition`.
    pub fn fact_of(&self, definition: DefinitionId) -> u32 {
        let variable = &self.variables[self.definitions[definition].variable];
        variable.facts.definitions().start + (definition.index() - variable.definitions.start) as u32
    }

    fn find_variables(&mut self, tree: &Tree, activity: &Activity) {
        let mut by_slot = Vec::new();
        let mut outer_by_name = Table::filled(None, activity.symbols().iter().len());
        let mut members = Vec::new();
        // If the root is a definition, it may be a method, whose name is not a variable in its body.
        let is_definition =
            matches!(tree.kind(tree.root()), Kind::FunctionDef | Kind::AsyncFunctionDef | Kind::ClassDef);
        for (index, access) in activity.accesses().iter().enumerate() {
            let Some(slot) = access.slot() else { continue };
            let (mangled, scope) = activity.slot(slot);
            let is_outer = scope.index() == 0;
            if is_outer && is_definition && access.node == tree.root() {
                continue;
            }
            by_slot.resize(by_slot.len().max(slot.index() + 1), None);
            let known = if is_outer { &mut outer_by_name[mangled] } else { &mut by_slot[slot.index()] };
            let id = *known.get_or_insert_with(|| {
                let name = match access.name.map(|name| activity.names()[name]) {
                    Some(Name::Symbol(written)) => written,
                    _ => mangled,
                };
                let id = self.variables.next_id();
                members.extend(activity.is_class_member(slot).then_some((id, mangled)));
                self.in_scope[scope].push(id);
                let (definitions, facts) = Default::default();
                self.variables.push(Variable { name, scope, owner: None, fallback: None, definitions, facts })
            });
            let (variable, frame) = (&mut self.variables[id], activity.scopes()[scope].frame());
            if !is_outer || access.is_write() {
                variable.owner = Some(frame);
            }
            variable.facts.is_shared |= access.frame() != frame;
            self.accesses[index].0 = Some(id);
        }
        for (member, name) in members {
            self.variables[member].fallback = outer_by_name[name];
            // The class body may be in any frame.
            outer_by_name[name].inspect(|&global| self.variables[global].facts.is_shared = true);
        }
    }

    fn find_definitions(&mut self, activity: &Activity) {
        let is_definition = |access: &Access, variable: &Variable| match access.mode {
            Mode::Store | Mode::Parameter => true,
            Mode::Global | Mode::Nonlocal => variable.scope.index() == 0 && access.frame().index() != 0,
            _ => false,
        };
        let mut found = Vec::new();
        for (index, (access, &(variable, _))) in activity.accesses().iter().zip(&self.accesses).enumerate() {
            if let Some(id) = variable.filter(|&id| is_definition(access, &self.variables[id])) {
                found.push((id, self.variables[id].owner != Some(access.frame()), index));
            }
        }
        found.sort_unstable();
        let mut found = found.into_iter().peekable();
        for id in self.variables.ids() {
            let (variable, first) = (&mut self.variables[id], self.definitions.len());
            while let Some((_, is_nested, index)) = found.next_if(|&(variable, ..)| variable == id) {
                let node = activity.accesses()[index].node;
                self.accesses[index].1 = Some(self.definitions.push(Definition { node, variable: id }));
                variable.facts.own_definitions += u32::from(!is_nested);
            }
            variable.definitions = first..self.definitions.len();
            if variable.owner.is_some() {
                let facts = &mut variable.facts;
                (facts.first, facts.all_definitions) = (self.fact_count, variable.definitions.len() as u32);
                self.fact_count =
                    if facts.is_shared { facts.nested_read() + 1 } else { facts.nested_deletion() };
            }
        }
    }
}
