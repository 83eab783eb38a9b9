//! Which variable an instruction refers to, and the effects of loading and storing it.

use ahash::AHashMap;
use livescope_activity::builder::{Mode, SlotId, Source};
use livescope_activity::{ScopeId, ScopeKind, Usage};
use livescope_syntax::Symbol;

use super::run::Run;
use super::stack::StackValue;
use super::{NotUnderstood, Purpose, Reader, Understood};
use crate::Code;
use crate::blocks::Blocks;
use crate::decode::Instruction;
use crate::opcodes::Op;

/// The variables of one code.
pub(super) struct Variables {
    /// One for each slot of the frame.
    pub slots: Vec<SlotId>,
    /// The class whose members a name may refer to: this code, or the nearest class around it.
    pub class: Option<usize>,
    /// How many of `slots` are the code's own, if it is a nested class body.
    class_cells: usize,
    /// Whether the code has made an `__annotations__` of its own.
    pub has_annotations: bool,
    is_nested: bool,
    /// Whether the code has an inlined comprehension.
    saves: bool,
    /// The scope of the variables in the frame. Those of a class body are not its members.
    scope: ScopeId,
}

impl Variables {
    pub fn new(
        reader: &mut Reader<'_>,
        code: &Code,
        blocks: &Blocks,
        mut scope: ScopeId,
        closure: &[SlotId],
        nested_in: Option<Option<usize>>,
    ) -> Understood<Self> {
        let own = code.variables.len().checked_sub(code.free_count);
        let own = own.filter(|_| closure.len() == code.free_count).ok_or(NotUnderstood)?;
        let (builder, mut class, mut class_cells) = (&mut reader.builder, nested_in.flatten(), 0);
        if nested_in.is_some() && code.has_namespace() {
            let mut members = AHashMap::new();
            for instruction in &blocks.instructions {
                if matches!(instruction.op, Op::StoreName | Op::DeleteName) {
                    let name = code.names[instruction.argument as usize];
                    members.entry(name).or_insert_with(|| builder.local_variable(scope, name, false));
                }
            }
            (class, class_cells) = (Some(reader.classes.len()), own);
            reader.classes.push(members);
            scope = builder.open_scope(ScopeKind::Comprehension, Some(scope), false);
        }
        let parameters = code.parameter_count();
        let slots = code.variables[..own].iter().enumerate();
        let slots = slots.map(|(index, &name)| builder.local_variable(scope, name, index < parameters));
        Ok(Self {
            slots: slots.chain(closure.iter().copied()).collect(),
            class,
            class_cells,
            has_annotations: false,
            is_nested: nested_in.is_some(),
            saves: blocks.instructions.iter().any(|instruction| instruction.op == Op::SaveVariable),
            scope,
        })
    }

    /// Whether it is a cell such as `__class__`, which a class body hands to the interpreter.
    pub fn is_class_cell(&self, slot: SlotId) -> bool {
        self.slots[..self.class_cells].binary_search(&slot).is_ok()
    }
}

impl Run<'_, '_> {
    /// The variable at `index` of the frame, which an inlined comprehension may have taken over.
    pub(super) fn slot(&mut self, index: u32) -> Understood<SlotId> {
        if self.variables.saves {
            self.reader.spend(self.stack.len())?;
            for entry in self.stack.iter().rev() {
                if let &StackValue::Saved { index: saved, stand_in } = entry
                    && saved == index
                {
                    return Ok(stand_in);
                }
            }
        }
        Ok(self.variables.slots[index as usize])
    }

    pub(super) fn save_variable(&mut self, index: u32) {
        let name = self.code.variables[index as usize];
        let stand_in = self.reader.builder.local_variable(self.variables.scope, name, false);
        self.stack.push(StackValue::Saved { index, stand_in });
    }

    /// Whether the variable is a compiler temporary. Aliases through those are not followed, so the stored value
    /// escapes.
    fn is_temporary(&self, index: u32) -> bool {
        let symbols = &self.reader.decoded.program.symbols;
        let name = &symbols[self.code.variables[index as usize]];
        self.variables.is_nested
            && name.starts_with('.')
            && !self.reader.builder.is_outer(self.variables.slots[index as usize])
    }

    pub(super) fn load_variable(&mut self, instruction: &Instruction) -> Understood {
        if self.is_temporary(instruction.argument) {
            return self.replace(0, 1);
        }
        if instruction.is_second {
            self.span.start = self.span.end;
        }
        let slot = self.slot(instruction.argument)?;
        self.load(slot);
        Ok(())
    }

    pub(super) fn store_variable(&mut self, index: u32) -> Understood {
        match self.pop()? {
            StackValue::Saved { index: saved, .. } if saved == index => Ok(()),
            value if self.is_temporary(index) => self.escape(value),
            value => {
                let slot = self.slot(index)?;
                self.store(slot, self.code.variables[index as usize], value)
            }
        }
    }

    /// A name in a class body is a member if the body binds it anywhere. In a module it is a global.
    pub(super) fn name_slot(&mut self, name: Symbol) -> SlotId {
        let member = self.variables.class.and_then(|class| self.reader.classes[class].get(&name).copied());
        member.unwrap_or_else(|| self.reader.builder.global(name))
    }

    pub(super) fn load_name(&mut self, name: Symbol, next: Option<&Instruction>) {
        let (program, code) = (self.reader.decoded.program, self.code);
        let sets_module = |next: &Instruction| {
            next.op == Op::StoreName && &program.symbols[code.names[next.argument as usize]] == "__module__"
        };
        // Every class body stores its module's name, and some store their annotations.
        let is_bookkeeping = match &program.symbols[name] {
            "__name__" => next.is_some_and(sets_module),
            name => name == "__annotations__" && self.variables.has_annotations,
        };
        if is_bookkeeping && self.variables.is_nested {
            return self.stack.push(StackValue::Computed);
        }
        let slot = self.name_slot(name);
        self.load(slot);
    }

    pub(super) fn load(&mut self, slot: SlotId) {
        let read = self.reader.builder.read_variable(slot, self.span.start..self.span.end);
        self.stack.push(StackValue::Access(read));
    }

    pub(super) fn store(&mut self, slot: SlotId, name: Symbol, value: StackValue) -> Understood {
        if matches!(value, StackValue::Function(_)) && !self.code.has_namespace() {
            self.reader.findings.plain_definitions.push(name);
        }
        let source = match value {
            StackValue::Access(read) if self.reader.builder.is_named(read) => {
                self.reader.builder.note_usage(read, Usage::Aliased);
                Some(Source::Alias(read))
            }
            StackValue::Result(callee) if self.reader.builder.is_named(callee) => {
                Some(Source::Instance(callee))
            }
            StackValue::Module { .. } | StackValue::Member { .. } => {
                Some(self.import_into(slot, name, value)?)
            }
            _ => self.escape(value).map(|()| None)?,
        };
        self.reader.builder.write_variable(slot, Mode::Store, source);
        Ok(())
    }

    pub(super) fn delete(&mut self, slot: SlotId) {
        if self.reader.purpose == Purpose::Key && self.reader.builder.is_outer(slot) {
            self.reader.builder.read_variable(slot, self.span.start..self.span.end);
        }
        self.reader.builder.write_variable(slot, Mode::Delete, None);
    }
}
