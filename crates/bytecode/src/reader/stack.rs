//! The abstract stack.

use livescope_activity::Usage;
use livescope_activity::builder::{AccessId, AccessKey, Mode, SlotId};
use livescope_syntax::{Constant, Symbol};

use super::run::Run;
use super::{NotUnderstood, Understood};
use crate::{Value, ValueId};

/// What is known of one value on the stack. Numbers are indices into the lists of the [`Run`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StackValue {
    /// Nothing is known.
    Computed,
    /// What a call has in place of a receiver.
    Null,
    /// The value of a variable, or of an attribute or item reached from one.
    Access(AccessId),
    /// What calling that gave.
    Result(AccessId),
    /// An attribute of a computed value.
    Attribute(Symbol),
    Constant(ValueId),
    Integer(u32),
    /// One of the interpreter's common constants.
    Common(u32),
    Cell(SlotId),
    Closure(u32),
    /// The function that a site has just made.
    Function(u32),
    BuildClass,
    /// The variable at `index` of the frame. While it is on the stack, that index means `stand_in`.
    Saved {
        index: u32,
        stand_in: SlotId,
    },
    /// What an import statement gave, after `depth` steps down the module's dotted name.
    Module {
        statement: u32,
        depth: u32,
    },
    /// The `b` of `from a import b`.
    Member {
        statement: u32,
        name: Symbol,
    },
}

impl Run<'_, '_> {
    #[inline]
    pub(super) fn pop(&mut self) -> Understood<StackValue> {
        let top = self.stack.pop().ok_or(NotUnderstood)?;
        self.lowest = self.lowest.min(self.stack.len());
        Ok(top)
    }

    /// The index of the entry that is `depth` from the top, counting from 1.
    pub(super) fn index_at(&self, depth: usize) -> Understood<usize> {
        self.stack.len().checked_sub(depth).filter(|_| depth > 0).ok_or(NotUnderstood)
    }

    /// An instruction that does anything at all with `popped` values, and gives `pushed` new ones.
    #[inline]
    pub(super) fn replace(&mut self, popped: usize, pushed: usize) -> Understood {
        for _ in 0..popped {
            let entry = self.pop()?;
            self.escape(entry)?;
        }
        self.reader.spend(pushed)?;
        self.stack.resize(self.stack.len() + pushed, StackValue::Computed);
        Ok(())
    }

    /// Marks the value as escaping: the reader cannot follow where it goes.
    #[inline]
    pub(super) fn escape(&mut self, entry: StackValue) -> Understood {
        match entry {
            StackValue::Access(access) => self.reader.builder.note_usage(access, Usage::Escapes),
            StackValue::Result(callee) => self.reader.findings.escaping_results.push(callee),
            // `x = [x for x in y]` drops the old `x`, and may do so after it has stored the new one.
            StackValue::Saved { index, .. } => {
                self.reader.builder.write_variable(self.variables.slots[index as usize], Mode::Store, None);
            }
            StackValue::Module { .. } | StackValue::Member { .. } => self.import_unbound(entry)?,
            StackValue::Function(site) => self.sites[site as usize].may_run_later = true,
            StackValue::Cell(slot) if self.variables.is_class_cell(slot) => {}
            // Through these, code that has not been read could run, or a variable could be stored to.
            StackValue::Cell(_) | StackValue::Closure(_) => return Err(NotUnderstood),
            StackValue::Constant(id) if matches!(self.value(id), Value::Code(_)) => {
                return Err(NotUnderstood);
            }
            _ => {}
        }
        Ok(())
    }

    /// Consumes an entry that is used as a key or an argument, and returns what it was.
    pub(super) fn operand(&mut self, entry: StackValue) -> Understood<AccessKey> {
        self.escape(entry)?;
        let builder = &mut self.reader.builder;
        Ok(match entry {
            StackValue::Access(access) if builder.is_named(access) => AccessKey::Read(access),
            // The text may be long and used often, so it is looked at once.
            StackValue::Constant(id) => {
                *self.reader.findings.literals.entry(id).or_insert_with(|| {
                    match &self.reader.decoded.program.values[id] {
                        Value::Literal(literal) => builder.literal(literal.clone()),
                        _ => AccessKey::Computed,
                    }
                })
            }
            _ => built_in_literal(entry).map_or(AccessKey::Computed, |literal| builder.literal(literal)),
        })
    }

    pub(super) fn value(&self, id: ValueId) -> &Value {
        &self.reader.decoded.program.values[id]
    }

    /// The strings of a constant tuple.
    pub(super) fn identifiers(&mut self, id: ValueId) -> Understood<Vec<Symbol>> {
        let values = &self.reader.decoded.program.values;
        let Value::Tuple(items) = &values[id] else { return Err(NotUnderstood) };
        let identifier = |&item: &ValueId| {
            let Value::Literal(literal) = &values[item] else { return Err(NotUnderstood) };
            let text = literal.as_str().ok_or(NotUnderstood)?;
            self.reader.spend(1 + text.len() / 64)?;
            Ok(self.reader.builder.symbol(text))
        };
        items.iter().map(identifier).collect()
    }
}

/// A literal that is part of its instruction. The numbers are those of CPython's `pycore_opcode_utils.h`.
pub(super) fn built_in_literal(entry: StackValue) -> Option<Constant> {
    Some(match entry {
        StackValue::Integer(value) => i64::from(value).into(),
        StackValue::Common(7) => Constant::None,
        StackValue::Common(8) => "".into(),
        StackValue::Common(9) => Constant::Bool(true),
        StackValue::Common(10) => Constant::Bool(false),
        StackValue::Common(11) => (-1).into(),
        _ => return None,
    })
}
