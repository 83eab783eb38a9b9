//! Reads for code that has no tree.
//!
//! The reader of bytecode reports scopes, variables, accesses and blocks here, as the walk does for a tree. The
//! same passes then follow aliases and find what may have been reassigned.

mod copies;

use std::ops::Range;

use ahash::AHashMap;
use livescope_anno::{Annotations, Id, NodeId, Table};
use livescope_qual_names::{Name, NameId, Names};
use livescope_syntax::{Constant, Position, Symbol, Symbols};

use crate::access::Target;
pub use crate::access::{AccessId, AccessKey, Mode, Source};
pub use crate::graph::BlockId;
use crate::graph::{EdgeKind, Event, Graph};
pub use crate::scopes::SlotId;
use crate::scopes::{Declaration, Scopes, top};
use crate::{
    Access, Activity, Import, Origin, ReadId, Reads, ScopeId, ScopeKind, Step, Usage, Variable, order, places,
};

/// The last step of an access that is not a variable.
#[derive(Clone, Copy, Debug)]
pub enum Member {
    /// `base.name`
    Attribute(Symbol),
    /// `base[key]`
    Item(AccessKey),
}

/// Builds [`Reads`]. Accesses go to the block that was started last, and one graph holds every frame.
pub struct ReadsBuilder {
    activity: Activity,
    graph: Graph,
    /// That of the last block.
    scope: ScopeId,
    spans: Table<AccessId, Range<Position>>,
    /// How often the value of each access has been used, up to 2.
    uses: Table<AccessId, u8>,
    globals: Table<Symbol, Option<SlotId>>,
    /// Spares most reads a look-up by hash.
    variable_names: Table<Symbol, Option<NameId>>,
    import_indices: AHashMap<(Option<SlotId>, Import), u32>,
    /// The accesses that two bindings of a variable have in common. It is followed only if each pair is alike.
    repeats: Vec<(SlotId, AccessId, AccessId)>,
    rebound: Vec<(Symbol, bool)>,
}

/// What a [`ReadsBuilder`] gives.
pub struct Built {
    /// The table.
    pub reads: Reads,
    /// The read that each access has become.
    pub read_ids: Table<AccessId, Option<ReadId>>,
    /// How often the value of each access is used, up to 2.
    pub uses: Table<AccessId, u8>,
    /// The variables from outside that are written, and whether each is a global.
    pub rebound: Vec<(Symbol, bool)>,
}

/// Scopes and accesses have a node, which nothing looks at here.
fn no_node() -> NodeId {
    NodeId::from_index(0)
}

impl ReadsBuilder {
    /// `symbols` has the name of every global, and there will be about `capacity` accesses.
    pub fn new(symbols: Symbols, capacity: usize) -> Self {
        let count = symbols.iter().len();
        Self {
            globals: Table::filled(None, count),
            variable_names: Table::filled(None, count),
            activity: Activity {
                names: Names::with_capacity(count + 4),
                scopes: Scopes::new(no_node(), count),
                symbols,
                accesses: Table::with_capacity(capacity),
                by_node: Annotations::new(),
                imports: Vec::new(),
                graphs: Table::new(),
                order: Vec::new(),
                body: None,
            },
            graph: Graph::new(top()),
            scope: top(),
            spans: Table::with_capacity(capacity),
            uses: Table::with_capacity(capacity),
            import_indices: AHashMap::new(),
            repeats: Vec::new(),
            rebound: Vec::new(),
        }
    }

    /// A scope with no parent is that of the outermost function.
    pub fn open_scope(&mut self, kind: ScopeKind, parent: Option<ScopeId>, runs_later: bool) -> ScopeId {
        self.activity.scopes.open(kind, no_node(), parent.unwrap_or(top()), runs_later)
    }

    /// Starts a block of code in `scope`.
    pub fn start_block(&mut self, scope: ScopeId) -> BlockId {
        self.scope = scope;
        self.graph.add_block()
    }

    /// Says that `to` may run after all or part of `from`.
    pub fn add_edge(&mut self, from: BlockId, to: BlockId) {
        self.graph.add_edge(from, to, EdgeKind::Next);
    }

    /// The global of this name.
    pub fn global(&mut self, name: Symbol) -> SlotId {
        let scopes = &mut self.activity.scopes;
        *self.globals[name].get_or_insert_with(|| {
            scopes.declare(top(), name, Declaration::Global);
            scopes.look_up(top(), name)
        })
    }

    /// A new variable in the closure of the outermost function.
    pub fn free_variable(&mut self, name: Symbol) -> SlotId {
        self.activity.scopes.add_slot(top(), name, false)
    }

    /// A new variable of `scope`.
    pub fn local_variable(&mut self, scope: ScopeId, name: Symbol, is_parameter: bool) -> SlotId {
        let slot = self.activity.scopes.add_slot(scope, name, false);
        self.activity.scopes.slots[slot].is_parameter = is_parameter;
        slot
    }

    /// Whether it is a global or a free variable of the outermost function.
    pub fn is_outer(&self, slot: SlotId) -> bool {
        self.activity.scopes.slots[slot].scope == top()
    }

    /// The symbol for `text`.
    pub fn symbol(&mut self, text: &str) -> Symbol {
        let symbol = self.activity.symbols.intern(text);
        if symbol == self.variable_names.next_id() {
            self.variable_names.push(None);
        }
        symbol
    }

    /// A literal as a key.
    pub fn literal(&mut self, value: Constant) -> AccessKey {
        AccessKey::Literal(self.activity.names.intern_literal(value))
    }

    /// What an import statement binds `slot` to. Repeating a statement adds no import.
    pub fn import(
        &mut self,
        (module, level): (&str, u32),
        member: Option<Symbol>,
        binds_top_package: bool,
        slot: Option<SlotId>,
    ) -> Source {
        let Activity { imports, scopes, .. } = &mut self.activity;
        let variable = slot.map(|slot| scopes.slots[slot].name);
        let import = Import { module: module.into(), level, member, binds_top_package, variable };
        Source::Import(*self.import_indices.entry((slot, import)).or_insert_with_key(|(_, import)| {
            imports.push(import.clone());
            imports.len() as u32 - 1
        }))
    }

    /// How many imports there are so far.
    pub fn import_count(&self) -> usize {
        self.activity.imports.len()
    }

    /// Adds a read of a variable.
    pub fn read_variable(&mut self, slot: SlotId, span: Range<Position>) -> AccessId {
        let symbol = self.activity.scopes.slots[slot].name;
        let name = *self.variable_names[symbol]
            .get_or_insert_with(|| self.activity.names.intern(Name::Symbol(symbol)));
        let target = Target::Variable { name: symbol, slot: Some(slot), source: Source::Computed };
        self.add(Some(name), Mode::Read, target, span)
    }

    /// Adds a store or a deletion. A variable is followed if all its bindings have the same source.
    pub fn write_variable(&mut self, slot: SlotId, mode: Mode, source: Option<Source>) {
        let (scopes, source) = (&self.activity.scopes, source.unwrap_or(Source::Computed));
        let variable = scopes.slots[slot].clone();
        let can_follow = variable.scope != top() && !variable.is_parameter && !scopes.is_class_member(slot);
        let target = Target::Variable { name: variable.name, slot: Some(slot), source };
        let write = self.add(None, mode, target, Range::default());
        let source = match variable.last_write {
            None if can_follow => source,
            Some(earlier) if self.match_sources(slot, variable.source, source) => {
                if matches!(source, Source::Import(_)) {
                    self.repeats.push((slot, earlier, write));
                }
                variable.source
            }
            _ => Source::Computed,
        };
        if variable.scope == top() && variable.last_write.is_none() {
            self.rebound.push((variable.name, variable.is_global));
        }
        let variable = &mut self.activity.scopes.slots[slot];
        (variable.source, variable.last_write) = (source, Some(write));
    }

    /// Adds an access of an attribute or item of `base`. `span` is the last step's, and may not reach its start.
    pub fn member(&mut self, base: AccessId, member: Member, mode: Mode, span: Range<Position>) -> AccessId {
        let Activity { names, accesses, .. } = &mut self.activity;
        let (target, name) = match member {
            Member::Attribute(name) => (
                Target::Attribute { base, name },
                accesses[base].name.map(|base| Name::Attribute { base, name }),
            ),
            Member::Item(key) => {
                let key_name = match key {
                    AccessKey::Literal(literal) => Some(names.intern(Name::Literal(literal))),
                    AccessKey::Read(key) => accesses[key].name,
                    AccessKey::Computed => None,
                };
                let name = accesses[base].name.zip(key_name).map(|(base, key)| Name::Item { base, key });
                (Target::Item { base, key }, name)
            }
        };
        let name = name.map(|name| names.intern(name));
        let usage = match mode {
            Mode::Read if name.is_some() => Usage::Base,
            Mode::Read => Usage::Escapes,
            _ => Usage::StoredInto,
        };
        self.note_usage(base, usage);
        // A variable that was loaded together with another has no span of its own.
        if self.spans[base].is_empty() && self.spans[base].start.line == span.start.line {
            self.spans[base] = span.start..span.start;
        }
        self.add(name, mode, target, self.spans[base].start..span.end)
    }

    /// Says what is done with the value of a read. One that has several kinds of use, or none, escapes.
    pub fn note_usage(&mut self, read: AccessId, usage: Usage) {
        let known = &mut self.activity.accesses[read].usage;
        *known = if self.uses[read] == 0 { usage } else { both(*known, usage) };
        self.uses[read] = (self.uses[read] + 1).min(2);
    }

    /// Whether the access has a qualified name, so that it will be a read.
    pub fn is_named(&self, access: AccessId) -> bool {
        self.activity.accesses[access].name.is_some()
    }

    /// The `b` of `a[f()].b`.
    pub fn last_attribute(&self, access: AccessId) -> Option<Symbol> {
        match self.activity.accesses[access].target {
            Target::Attribute { name, .. } => Some(name),
            _ => None,
        }
    }

    /// The reads in the order in which they were added, or for a listing in source order and without copies.
    pub fn finish(mut self, is_listing: bool) -> Built {
        let activity = &mut self.activity;
        self.graph.accesses = 0..activity.accesses.len();
        activity.graphs.push(self.graph);
        activity.order = order::evaluation_order(&activity.accesses, &mut activity.scopes.slots);
        places::find_modified(activity);
        for (slot, one, other) in self.repeats {
            if activity.accesses[one].is_modified != activity.accesses[other].is_modified {
                activity.scopes.slots[slot].source = Source::Computed;
            }
        }
        activity.mark_unfollowed_aliases_as_escaping();
        let named = activity.accesses.iter().filter(|(_, it)| it.mode == Mode::Read && it.name.is_some());
        let mut listed = Vec::with_capacity(activity.accesses.len());
        listed.extend(named.map(|(id, _)| id));
        let mut copies = Vec::new();
        if is_listing {
            copies = copies::remove_copies(&mut listed, &mut activity.accesses, &self.spans);
            listed.sort_by_key(|&id| self.spans[id].start);
        }
        let (mut reads, read_ids) =
            self.activity.list_reads(&listed, &copies, |id, _| (None, self.spans[id].clone()));
        if is_listing {
            list_members_as_globals(&mut reads);
        }
        Built { reads, read_ids, uses: self.uses, rebound: self.rebound }
    }

    fn add(&mut self, name: Option<NameId>, mode: Mode, target: Target, span: Range<Position>) -> AccessId {
        let (scope, frame) = (self.scope, self.activity.scopes.scopes[self.scope].frame);
        let (node, usage) = (no_node(), Usage::Escapes);
        let id = self.activity.accesses.push(Access {
            node,
            name,
            mode,
            scope,
            is_modified: false,
            target,
            usage,
            frame,
        });
        self.graph.add_event(Event::Access(id));
        self.spans.push(span);
        self.uses.push(0);
        id
    }
}

/// A listing has no local variables. A name that a class body may have bound by then is a reassigned global there.
fn list_members_as_globals(reads: &mut Reads) {
    let is_member = |variable: &Variable| variable.in_class_body && variable.origin == Origin::Local;
    for id in reads.reads.ids() {
        let read = &mut reads.reads[id];
        read.reassigned |=
            matches!(read.step, Step::Variable(variable) if is_member(&reads.variables[variable]));
    }
    for id in reads.variables.ids() {
        if is_member(&reads.variables[id]) {
            reads.variables[id].origin = Origin::Global;
        }
    }
}

/// The usage of a value that is used in two ways.
fn both(one: Usage, other: Usage) -> Usage {
    match (one, other) {
        _ if one == other => one,
        // `a.n += 1`
        (Usage::Base, Usage::StoredInto) | (Usage::StoredInto, Usage::Base) => Usage::StoredInto,
        _ => Usage::Escapes,
    }
}
