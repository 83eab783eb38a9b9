//! What each instruction does to the abstract stack.

use std::ops::RangeInclusive;

use livescope_activity::Usage;
use livescope_activity::builder::{AccessKey, Member, Mode};

use super::run::Run;
use super::stack::StackValue;
use super::{NotUnderstood, Purpose, Understood};
use crate::decode::Instruction;
use crate::opcodes::Op;

/// `NB_INPLACE_ADD` to `NB_INPLACE_XOR`
const IN_PLACE: RangeInclusive<u32> = 13..=25;

impl Run<'_, '_> {
    #[inline]
    pub(super) fn read_instruction(
        &mut self,
        instruction: &Instruction,
        next: Option<&Instruction>,
    ) -> Understood {
        let &Instruction { op, detail, argument, .. } = instruction;
        let (code, set, number) = (self.code, self.reader.decoded.set, argument as usize);
        let name = || code.names[number];
        match op {
            Op::Invalid | Op::Skip | Op::Jump => return Err(NotUnderstood),
            Op::Spin => {}
            Op::Plain | Op::Leave => {
                let (popped, pushed) = (set.meaning(detail).effect)(number);
                self.replace(popped, pushed)?;
            }
            Op::Unless | Op::UnlessNone => self.replace(1, 0)?,
            Op::ForIter => {
                self.escape(self.stack[self.index_at(if set.minor_version < 15 { 1 } else { 2 })?])?;
                self.replace(1, 2)?;
            }
            Op::Send => {
                // Below the value that is sent lies the receiver, and from 3.15 a null between the two.
                self.escape(self.stack[self.index_at(if set.minor_version < 15 { 2 } else { 3 })?])?;
                self.replace(1, 1)?;
            }
            Op::LoadLocals => self.replace(0, 1)?,
            Op::SetupAnnotations => self.variables.has_annotations = true,

            Op::LoadConst => self.stack.push(StackValue::Constant(code.constants[number])),
            Op::LoadInteger => self.stack.push(StackValue::Integer(argument)),
            Op::LoadCommon => self.stack.push(StackValue::Common(argument)),
            Op::LoadBuildClass => self.stack.push(StackValue::BuildClass),
            Op::PushNull => self.stack.push(StackValue::Null),
            Op::NullBelow => {
                let top = self.pop()?;
                self.stack.extend([StackValue::Null, top]);
            }
            Op::Copy => {
                let entry = self.stack[self.index_at(number)?];
                if matches!(entry, StackValue::Saved { .. }) {
                    return Err(NotUnderstood);
                }
                self.stack.push(entry);
            }
            Op::Swap => {
                let (deep, top) = (self.index_at(number)?, self.index_at(1)?);
                self.stack.swap(deep, top);
                self.lowest = self.lowest.min(deep);
            }
            Op::Pop => match self.pop()? {
                // The statement has stored what it took from the module.
                StackValue::Module { .. } => {}
                entry => self.escape(entry)?,
            },

            Op::LoadGlobal | Op::StoreGlobal | Op::DeleteGlobal | Op::StoreName | Op::DeleteName => {
                let is_global = !matches!(op, Op::StoreName | Op::DeleteName);
                let slot =
                    if is_global { self.reader.builder.global(name()) } else { self.name_slot(name()) };
                match op {
                    Op::LoadGlobal => self.load(slot),
                    Op::DeleteGlobal | Op::DeleteName => self.delete(slot),
                    _ => self.pop().and_then(|value| self.store(slot, name(), value))?,
                }
            }
            Op::LoadName => self.load_name(name(), next),
            Op::LoadMemberOrGlobal => {
                self.replace(1, 0)?;
                self.load_name(name(), None);
            }
            Op::LoadFast | Op::LoadDeref | Op::LoadClassDeref => self.load_variable(instruction)?,
            Op::LoadMemberOrDeref => {
                self.replace(1, 0)?;
                self.load_variable(instruction)?;
            }
            Op::StoreFast | Op::StoreDeref => self.store_variable(argument)?,
            Op::DeleteFast | Op::DeleteDeref => self.slot(argument).map(|slot| self.delete(slot))?,
            Op::LoadClosure => self.slot(argument).map(|slot| self.stack.push(StackValue::Cell(slot)))?,
            Op::SaveVariable => self.save_variable(argument),

            Op::LoadAttr => self.member(Member::Attribute(name()), Mode::Read)?,
            Op::StoreAttr => self.member(Member::Attribute(name()), Mode::Store)?,
            Op::DeleteAttr => self.member(Member::Attribute(name()), Mode::Delete)?,
            Op::LoadItem => self.item(Mode::Read)?,
            Op::StoreItem => self.item(Mode::Store)?,
            Op::DeleteItem => self.item(Mode::Delete)?,
            Op::LoadSlice | Op::StoreSlice => {
                self.replace(2, 1)?;
                self.item(if op == Op::LoadSlice { Mode::Read } else { Mode::Store })?;
            }
            Op::LoadSuperAttr => self.super_attribute(instruction)?,
            Op::MatchClass => {
                let StackValue::Constant(names) = self.pop()? else { return Err(NotUnderstood) };
                let names = self.identifiers(names)?;
                self.reader.findings.attributes.extend(names);
                self.replace(2, 1)?;
            }
            Op::Contains => self.contains()?,
            Op::Operator => {
                if let (true, StackValue::Access(left)) =
                    (IN_PLACE.contains(&argument), self.stack[self.index_at(2)?])
                {
                    self.reader.findings.stored.push(left);
                }
                self.replace(2, 1)?;
            }

            Op::KeywordNames => self.keyword_names = Some(code.constants[number]),
            Op::Call => {
                let names = self.keyword_names.take();
                self.call(number, names, false)?;
            }
            Op::CallKeywords => {
                let StackValue::Constant(names) = self.pop()? else { return Err(NotUnderstood) };
                self.identifiers(names)?;
                self.call(number, Some(names), false)?;
            }
            Op::CallStarred => {
                self.call(if set.minor_version < 14 { 1 + (number & 1) } else { 2 }, None, true)?
            }
            Op::BuildTuple => self.build_tuple(number)?,
            Op::MakeFunction => self.make_function(argument)?,
            Op::SetFunctionAttribute => self.set_function_attribute(argument)?,
            Op::ImportName => self.import_name(name())?,
            Op::ImportFrom => self.import_from(name())?,
        }
        Ok(())
    }

    fn item(&mut self, mode: Mode) -> Understood {
        let key = self.pop()?;
        let key = self.operand(key)?;
        self.member(Member::Item(key), mode)
    }

    /// Loads, stores or deletes an attribute or item of the value on top.
    fn member(&mut self, member: Member, mode: Mode) -> Understood {
        let base = self.pop()?;
        let (builder, findings) = (&mut self.reader.builder, &mut self.reader.findings);
        let name = if let Member::Attribute(name) = member { Some(name) } else { None };
        if !matches!(base, StackValue::Access(base) if builder.is_named(base)) {
            findings.attributes.extend(name);
        }
        let result = if let StackValue::Access(base) = base {
            let span = self.span.start..self.span.end;
            if mode == Mode::Delete && self.reader.purpose == Purpose::Key {
                builder.member(base, member, Mode::Read, span.clone());
            }
            if mode != Mode::Read {
                findings.stored.push(base);
            }
            StackValue::Access(builder.member(base, member, mode, span))
        } else {
            if !matches!(base, StackValue::Result(_)) {
                self.escape(base)?;
            }
            name.map_or(StackValue::Computed, StackValue::Attribute)
        };
        match mode {
            Mode::Read => self.stack.push(result),
            Mode::Store => self.replace(1, 0)?,
            _ => {}
        }
        Ok(())
    }

    /// `super().name`, from 3.12. The stack has `super`, the class and the receiver.
    fn super_attribute(&mut self, instruction: &Instruction) -> Understood {
        self.replace(2, 0)?;
        match self.pop()? {
            StackValue::Access(callee) => self.reader.builder.note_usage(callee, Usage::Called),
            callee => self.escape(callee)?,
        }
        let name = self.code.names[instruction.argument as usize];
        self.reader.findings.attributes.push(name);
        self.stack.push(StackValue::Attribute(name));
        if instruction.detail & 1 == 1 {
            self.stack.push(StackValue::Null);
        }
        Ok(())
    }

    fn contains(&mut self) -> Understood {
        let (container, key) = (self.pop()?, self.pop()?);
        let key = self.operand(key)?;
        if let AccessKey::Read(container) = self.operand(container)? {
            self.reader.findings.memberships.push((key, container));
        }
        self.replace(0, 1)
    }
}
