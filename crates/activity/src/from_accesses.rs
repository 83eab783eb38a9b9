//! The reads among a tree's accesses.

use std::ops::Range;

use livescope_anno::{Id, NodeId, Table};
use livescope_syntax::{Position, Tree};

use crate::access::{AccessId, AccessKey, Source, Target};
use crate::scopes::{SlotId, top};
use crate::{Access, Activity, Key, Mode, Origin, Read, ReadId, Reads, Step, Variable, VariableId};

impl Activity {
    /// The reads that have a qualified name. `tree` is the one that was analysed.
    pub fn into_reads(self, tree: &Tree) -> Reads {
        let in_body = |id: AccessId| self.body.as_ref().is_none_or(|body| body.contains(&id.index()));
        let named = self
            .accesses
            .iter()
            .filter(|&(id, it)| it.mode == Mode::Read && it.name.is_some() && in_body(id));
        let mut sorted = Vec::with_capacity(self.accesses.len());
        sorted.extend(named.map(|(id, _)| id));
        sorted.sort_unstable_by_key(|&id| (tree.start(self.accesses[id].node), id));
        self.list_reads(&sorted, &[], |_, node| (Some(node), tree.start(node)..tree.end(node))).0
    }

    /// Makes a read of each `listed` access, and gives the read of every access. The first of each pair in
    /// `copies` shares the read of the second.
    pub(crate) fn list_reads(
        self,
        listed: &[AccessId],
        copies: &[(AccessId, AccessId)],
        locate: impl Fn(AccessId, NodeId) -> (Option<NodeId>, Range<Position>),
    ) -> (Reads, Table<AccessId, Option<ReadId>>) {
        let mut converter = Converter {
            activity: &self,
            read_ids: Table::filled(None, self.accesses.len()),
            variable_ids: Table::filled([None; 2], self.scopes.slots.len()),
            variables: Table::with_capacity(self.scopes.slots.len()),
        };
        for (index, &id) in listed.iter().enumerate() {
            converter.read_ids[id] = Some(ReadId::from_index(index));
        }
        for &(copy, original) in copies {
            converter.read_ids[copy] = converter.read_ids[original];
        }
        let mut reads = Table::with_capacity(listed.len());
        for &id in listed {
            let access = &self.accesses[id];
            let ((step, reassigned), (node, span)) = (converter.step(access), locate(id, access.node));
            reads.push(Read {
                node,
                name: access.name.expect("only named accesses are listed"),
                position: span.start,
                end: span.end,
                step,
                reassigned,
                usage: access.usage,
                same_as: None,
            });
        }
        let mut order = Vec::with_capacity(reads.len());
        order.extend(self.order.iter().filter_map(|&id| converter.read_ids[id]));
        if !copies.is_empty() {
            let mut is_ordered = Table::filled(false, reads.len());
            order.retain(|&read| !std::mem::replace(&mut is_ordered[read], true));
        }
        let Converter { variables, read_ids, .. } = converter;
        let mut reads = Reads {
            reads,
            variables,
            order,
            imports: self.imports,
            names: self.names,
            symbols: self.symbols,
        };
        reads.link_equal_reads();
        (reads, read_ids)
    }
}

struct Converter<'a> {
    activity: &'a Activity,
    read_ids: Table<AccessId, Option<ReadId>>,
    /// A variable means one thing before any store to it, and another after.
    variable_ids: Table<SlotId, [Option<VariableId>; 2]>,
    variables: Table<VariableId, Variable>,
}

impl Converter<'_> {
    fn step(&mut self, access: &Access) -> (Step, bool) {
        let step = match access.target {
            Target::Variable { slot, .. } => {
                return self.variable(slot.expect("variables are bound"), access.is_modified);
            }
            Target::Attribute { base, name } => Step::Attribute { base: self.read(base), name },
            Target::Item { base, key } => {
                let key = match key {
                    AccessKey::Literal(literal) => Key::Literal(literal),
                    AccessKey::Read(key) => Key::Read(self.read(key)),
                    AccessKey::Computed => unreachable!("an item with a computed key has no name"),
                };
                Step::Item { base: self.read(base), key }
            }
        };
        (step, access.is_modified)
    }

    fn variable(&mut self, id: SlotId, is_modified: bool) -> (Step, bool) {
        let scopes = &self.activity.scopes;
        let slot = &scopes.slots[id];
        let in_class_body = scopes.is_class_member(id);
        let (origin, reassigned) = match slot.source {
            _ if slot.is_global => (Origin::Global, is_modified),
            _ if slot.scope == top() => (Origin::Outer, is_modified),
            _ if slot.is_parameter && scopes.scopes[slot.scope].unit == slot.scope => {
                (Origin::Parameter, is_modified)
            }
            _ if slot.is_parameter => (Origin::InnerParameter, is_modified),
            _ if in_class_body && !is_modified => (Origin::Global, self.is_stored_outside(slot.name)),
            // No binding comes first, so the read fails at run time.
            _ if !is_modified => (Origin::Local, false),
            Source::Computed => (Origin::Local, false),
            Source::Alias(source) => (Origin::Alias(self.read(source)), false),
            Source::Instance(class) => (Origin::Instance(self.read(class)), false),
            Source::Import(index) => {
                let is_member = self.activity.imports[index as usize].member.is_some();
                let is_stale =
                    slot.last_write.is_some_and(|import| self.activity.accesses[import].is_modified);
                (Origin::Import(index as usize), is_member && is_stale)
            }
        };
        let known =
            &mut self.variable_ids[id][usize::from(is_modified && slot.scope != top() && !slot.is_parameter)];
        let variable = *known
            .get_or_insert_with(|| self.variables.push(Variable { name: slot.name, origin, in_class_body }));
        (Step::Variable(variable), reassigned)
    }

    fn is_stored_outside(&self, name: livescope_syntax::Symbol) -> bool {
        let scopes = &self.activity.scopes;
        scopes.declared_global(name).is_some_and(|global| scopes.slots[global].last_write.is_some())
    }

    fn read(&self, access: AccessId) -> ReadId {
        self.read_ids[access].expect("what a named read is made from is a named read in the same body")
    }
}
